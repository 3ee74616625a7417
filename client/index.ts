export {
  BulkheadFullError,
  CircuitOpenError,
  ConfigError,
  isRefusal,
  LeaseLostError,
  OverloadedError,
  RateLimitedError,
  type Refusal,
  StoreUnavailableError,
  SwitchgearError,
  TimeoutError,
} from './core/errors.js';
export type { ExecuteOptions, ExecutionContext, Guarded, Policy } from './core/policy.js';
export { type ResilientFetchOptions, resilientFetch } from './http/fetch.js';
export type { Backoff, Jitter } from './policies/backoff.js';
export { type BulkheadSizeOptions, bulkheadSize } from './policies/bulkhead-size.js';
export { type FallbackOptions, fallback } from './policies/fallback.js';
export { type Dependencies, type Gathered, gather, type OptionalDependency } from './policies/gather.js';
export { pipeline } from './policies/pipeline.js';
export { type RetryInfo, type RetryOptions, retry } from './policies/retry.js';
export { type ShedLoadOptions, shedLoad } from './policies/shed-load.js';
export { type TimeoutOptions, timeout } from './policies/timeout.js';
