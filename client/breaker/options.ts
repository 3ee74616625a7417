// The options of a breaker: their schema, their defaults, and the settings that they become.
//
// An option is declared in `BreakerOptions` (types.ts) and in `OPTIONS` below. The compiler checks that the two agree.
// If it changes when a circuit opens or closes, add it to `circuitOptionsOf`. It then arrives as a field of `rules` in
// both state machines: lua/breaker/sync.lua, and state-machine.ts for when there is no Redis.
// If it only changes how this replica treats a call, add it to `replicaOptionsOf`, and read it from `policy.settings`.
// Either way operators see it, and can patch it if it is a number. Describe it in docs/breaker.md.

import { type TSchema, Type } from '@sinclair/typebox';
import { ConfigError } from '../core/errors.js';
import { CallbackSchema, Count, Duration, fieldNames, Strict, sharedProperties } from '../core/options.js';
import { validate } from '../core/validate.js';
import type { SharedKind, SharedPolicy } from '../fleet/shared-policy.js';
import type { BreakerOptions, TripRule } from './types.js';

const Rate = Type.Number({ minimum: 0, maximum: 1 });
const WindowMs = Duration(10);

const TripRuleSchema = Type.Union([
  Strict({ consecutiveFailures: Count(1) }),
  Strict({ failures: Count(1), windowMs: WindowMs }),
  Strict({
    failureRate: Rate,
    minimumCalls: Count(1),
    windowMs: WindowMs,
    slowCallMs: Type.Optional(Duration()),
    slowCallRate: Type.Optional(Rate),
  }),
]);

const OPTIONS = {
  trip: Type.Optional(TripRuleSchema),
  openMs: Type.Optional(Duration()),
  maxOpenMs: Type.Optional(Duration()),
  probes: Type.Optional(Count(1, 1000)),
  successesToClose: Type.Optional(Count(1)),
  probeTimeoutMs: Type.Optional(Duration()),
  minimumReplicas: Type.Optional(Count(1, 100)),
  maxRetryAfterMs: Type.Optional(Duration()),
  classify: Type.Optional(CallbackSchema),
  consistency: Type.Optional(Type.Union([Type.Literal('cached'), Type.Literal('strict')])),
  ...sharedProperties,
} satisfies Record<keyof BreakerOptions, TSchema>;

export const BreakerOptionsSchema = Strict(OPTIONS);

type FieldOf<Union> = Union extends unknown ? keyof Union : never;

/** The fields of all the trip rules. Only those of the declared rule are set. */
type TripFields = { [Field in FieldOf<TripRule>]?: number | undefined };

function tripWithDefaults(trip: TripFields): TripFields {
  if (trip.slowCallMs !== undefined) return { ...trip, slowCallRate: trip.slowCallRate ?? trip.failureRate };
  if (trip.slowCallRate !== undefined) throw new ConfigError('trip.slowCallMs', 'is required with slowCallRate');
  return trip;
}

/** The options that the state machines need, with their defaults. */
function circuitOptionsOf(options: BreakerOptions) {
  const openMs = options.openMs ?? 30_000;
  const maxOpenMs = options.maxOpenMs ?? openMs;
  if (maxOpenMs < openMs) throw new ConfigError('maxOpenMs', `must be at least openMs (${openMs})`);
  return {
    trip: tripWithDefaults(options.trip ?? { consecutiveFailures: 5 }),
    openMs,
    maxOpenMs,
    probes: options.probes ?? 1,
    successesToClose: options.successesToClose ?? 3,
    probeTimeoutMs: options.probeTimeoutMs ?? 30_000,
    minimumReplicas: options.minimumReplicas ?? 1,
  };
}

/** The options that only change how this replica treats a call, with their defaults. */
function replicaOptionsOf({ maxRetryAfterMs, consistency = 'cached', shadow = false, whenRedisDown }: BreakerOptions) {
  return { ...(maxRetryAfterMs !== undefined && { maxRetryAfterMs }), consistency, shadow, whenRedisDown };
}

/** What operators are shown: every option that is not a function. `options` must be valid. */
export function breakerOptionsWithDefaults(options: BreakerOptions): object {
  return { ...circuitOptionsOf(options), ...replicaOptionsOf(options) };
}

function rulesOf(options: BreakerOptions) {
  const { trip, ...rest } = circuitOptionsOf(options);
  return { ...trip, ...rest };
}

function resolve(given: unknown) {
  const options = validate(BreakerOptionsSchema, given) as BreakerOptions;
  const rules = rulesOf(options);
  return {
    rules,
    /** `rules` as the script gets them. */
    spec: JSON.stringify(rules),
    classify: options.classify,
    ...replicaOptionsOf(options),
  };
}

/** The numbers that a circuit's state machine runs on. */
export type CircuitRules = Readonly<ReturnType<typeof rulesOf>>;

export type BreakerSettings = Readonly<ReturnType<typeof resolve>>;

const COUNTERS = [
  'successes',
  'failures',
  'slow',
  'ignored',
  'refused',
  'shadowRefused',
  'opened',
  'halfOpened',
  'closed',
  'subjectCalls',
] as const;

type BreakerCounter = (typeof COUNTERS)[number];

export type BreakerPolicy = SharedPolicy<BreakerSettings, BreakerCounter>;

export const breakerKind: SharedKind<BreakerSettings, BreakerCounter> = {
  name: 'breaker',
  counters: COUNTERS,
  schema: BreakerOptionsSchema,
  optionNames: fieldNames(BreakerOptionsSchema),
  resolve,
};
