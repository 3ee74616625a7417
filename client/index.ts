// Everything that `switchgear` exports.
export type {
  Breaker,
  BreakerCircuit,
  BreakerHold,
  BreakerOptions,
  BreakerPermit,
  BreakerStatus,
  BreakerTrip,
  CallOutcome,
  TripRule,
} from './breaker/types.js';
export type {
  AcquireOptions,
  Bulkhead,
  BulkheadOptions,
  BulkheadPermit,
  BulkheadPlan,
  BulkheadStatus,
  LoadOutcome,
  SubjectBulkhead,
  SubjectBulkheadOptions,
} from './bulkhead/types.js';
export type { ActivityMessage } from './core/context.js';
export {
  BulkheadFullError,
  CircuitOpenError,
  ConfigError,
  isRefusal,
  LeaseLostError,
  OverloadedError,
  RateLimitedError,
  type Refusal,
  refusalOf,
  StoreUnavailableError,
  SwitchgearError,
  TimeoutError,
  type WrappedRefusal,
} from './core/errors.js';
export type {
  BreakerState,
  Logger,
  RefusedEvent,
  StateChangeEvent,
  SwitchgearEvents,
  ThresholdEvent,
  WarningEvent,
} from './core/events.js';
export type { SwitchgearOptions, WhenRedisDown } from './core/options.js';
export type { CallResult, ExecuteOptions, ExecutionContext, Guarded, Policy } from './core/policy.js';
export type { CallMessage, DecisionMessage } from './fleet/channels.js';
export { createSwitchgear, type Switchgear } from './gear.js';
export {
  type FetchCallOptions,
  type ResilientFetch,
  type ResilientFetchOptions,
  resilientFetch,
} from './integrations/fetch/resilient-fetch.js';
export type {
  Algorithm,
  CalendarRule,
  Cost,
  Decision,
  Limiter,
  LimiterOptions,
  PeekOptions,
  Period,
  RefusalReason,
  Reservation,
  ReserveOptions,
  Rule,
  RuleDecision,
  RuleLimits,
  Subject,
  TakeOptions,
} from './limiter/types.js';
export { type BulkheadSizeOptions, bulkheadSize } from './policies/bulkhead-size.js';
export { type FallbackOptions, fallback } from './policies/fallback.js';
export { type Dependencies, type Gathered, gather, type OptionalDependency } from './policies/gather.js';
export { type HedgeOptions, hedge } from './policies/hedge.js';
export { pipeline } from './policies/pipeline.js';
export type { Backoff, Jitter } from './policies/retry.js';
export { type RetryInfo, type RetryOptions, retry } from './policies/retry.js';
export { type ShedLoadOptions, shedLoad } from './policies/shed-load.js';
export { type TimeoutOptions, timeout } from './policies/timeout.js';
