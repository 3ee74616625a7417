import { Type } from '@sinclair/typebox';
import { ConfigError } from '../core/errors.js';
import { Count, Duration, fieldNames, Strict, sharedProperties } from '../core/options.js';
import { validate } from '../core/validate.js';
import type { SharedKind, SharedPolicy, SharedSettings } from '../fleet/shared-policy.js';
import type { BreakerOptions } from './types.js';

const Rate = Type.Number({ minimum: 0, maximum: 1 });
const WindowMs = Duration(10);

const BreakerOptionsSchema = Strict({
  trip: Type.Optional(
    Type.Union([
      Strict({ consecutiveFailures: Count(1) }),
      Strict({ failures: Count(1), windowMs: WindowMs }),
      Strict({
        failureRate: Rate,
        minimumCalls: Count(1),
        windowMs: WindowMs,
        slowCallMs: Type.Optional(Duration()),
        slowCallRate: Type.Optional(Rate),
      }),
    ]),
  ),
  openMs: Type.Optional(Duration()),
  maxOpenMs: Type.Optional(Duration()),
  probes: Type.Optional(Count(1, 1000)),
  successesToClose: Type.Optional(Count(1)),
  probeTimeoutMs: Type.Optional(Duration()),
  minimumReplicas: Type.Optional(Count(1, 100)),
  maxRetryAfterMs: Type.Optional(Duration()),
  classify: Type.Optional(Type.Function([Type.Unknown()], Type.Unknown())),
  consistency: Type.Optional(Type.Union([Type.Literal('cached'), Type.Literal('strict')])),
  ...sharedProperties,
});

/** The numbers the state machine runs on. Only the fields of the declared trip rule are set. */
export interface Rules {
  consecutiveFailures?: number | undefined;
  failures?: number | undefined;
  failureRate?: number | undefined;
  minimumCalls?: number | undefined;
  windowMs?: number | undefined;
  slowCallMs?: number | undefined;
  slowCallRate?: number | undefined;
  openMs: number;
  maxOpenMs: number;
  probes: number;
  successesToClose: number;
  probeTimeoutMs: number;
  minimumReplicas: number;
}

export interface BreakerSettings extends SharedSettings {
  readonly rules: Rules;
  /** `rules` as the script gets them. */
  readonly spec: string;
  readonly classify: BreakerOptions['classify'];
  readonly strict: boolean;
  readonly maxRetryAfterMs: number | undefined;
}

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

function resolve(given: unknown): BreakerSettings {
  const options = validate(BreakerOptionsSchema, given) as BreakerOptions;
  const { openMs = 30_000, maxOpenMs = openMs, probes = 1, successesToClose = 3 } = options;
  const { trip = { consecutiveFailures: 5 }, probeTimeoutMs = 30_000, minimumReplicas = 1 } = options;
  if (maxOpenMs < openMs) throw new ConfigError('maxOpenMs', `must be at least openMs (${openMs})`);
  const rules: Rules = { ...trip, openMs, maxOpenMs, probes, successesToClose, probeTimeoutMs, minimumReplicas };
  if (rules.slowCallMs !== undefined) rules.slowCallRate ??= rules.failureRate;
  else if (rules.slowCallRate !== undefined) throw new ConfigError('trip.slowCallMs', 'is required with slowCallRate');
  return {
    rules,
    spec: JSON.stringify(rules),
    classify: options.classify,
    strict: options.consistency === 'strict',
    maxRetryAfterMs: options.maxRetryAfterMs,
    shadow: options.shadow ?? false,
    whenRedisDown: options.whenRedisDown,
  };
}

export const breakerKind: SharedKind<BreakerSettings, BreakerCounter> = {
  name: 'breaker',
  counters: COUNTERS,
  optionNames: fieldNames(BreakerOptionsSchema),
  resolve,
};
