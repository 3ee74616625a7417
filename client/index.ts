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
export { pipeline } from './policies/pipeline.js';
