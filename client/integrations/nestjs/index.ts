// `switchgear/nestjs`: the module, decorators and guards for NestJS.

export type { HeaderDialect } from '../http/headers.js';
export { decisionOf } from '../http/rate-limit.js';
export { addressSubject } from '../http/requests.js';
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
  SwitchgearModule,
  type SwitchgearModuleAsyncOptions,
  type SwitchgearModuleOptions,
} from './module.js';
export {
  globalRateLimit,
  type HttpRequest,
  type HttpResponse,
  RateLimit,
  type RateLimitOptions,
  SkipRateLimit,
} from './rate-limit.js';
