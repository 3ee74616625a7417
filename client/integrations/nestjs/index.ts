export { addressSubject } from '../http/address.js';
export type { HeaderDialect } from '../http/headers.js';
export { decisionOf } from '../http/rate-limit.js';
export type { SwitchgearModuleOptions } from './declarations.js';
export { toHttpException } from './exceptions.js';
export {
  breakerToken,
  bulkheadToken,
  InjectBreaker,
  InjectBulkhead,
  InjectLimiter,
  InjectSwitchgear,
  limiterToken,
  SWITCHGEAR,
} from './inject.js';
export { SwitchgearModule, type SwitchgearModuleAsyncOptions } from './module.js';
export { globalRateLimit, type HttpRequest, RateLimit, type RateLimitOptions, SkipRateLimit } from './rate-limit.js';
