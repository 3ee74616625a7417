// An upstream's options: their schema, and their defaults. docs/internals/details.md gives the reasons for the numbers.

import { type TSchema, Type } from '@sinclair/typebox';
import { BreakerOptionsSchema, breakerKind } from '../../breaker/options.js';
import type { BreakerOptions } from '../../breaker/types.js';
import { BulkheadOptionsSchema, bulkheadKind } from '../../bulkhead/options.js';
import type { BulkheadOptions } from '../../bulkhead/types.js';
import { ConfigError } from '../../core/errors.js';
import { fieldNames, Strict } from '../../core/options.js';
import { checkWithin, fieldsOf, MAX_TIMER_MS, validate } from '../../core/validate.js';
import { LimiterOptionsSchema, limiterKind } from '../../limiter/options.js';
import type { LimiterOptions } from '../../limiter/types.js';
import { checkPolicy } from '../../policies/pipeline.js';
import { type RetryOptions, RetrySchema } from '../../policies/retry.js';
import { TimeoutMsSchema } from '../../policies/timeout.js';
import { ResilientFetchSchema } from '../fetch/resilient-fetch.js';

/** Options of `upstream`. A policy's options go on top of the defaults given here, and `false` leaves it out. */
export interface UpstreamOptions {
  /** Default `{ trip: { consecutiveFailures: 10 }, openMs: 10_000, maxRetryAfterMs: 60_000 }`. */
  breaker?: BreakerOptions | false | undefined;
  /** Charged for each attempt. Default: none. */
  limiter?: LimiterOptions | false | undefined;
  /** Each attempt holds a permit. Default: none. */
  bulkhead?: BulkheadOptions | false | undefined;
  /** Default `{ maxRetries: 2, baseDelayMs: 200 }`, with a budget of a fifth of the calls. */
  retry?: RetryOptions | false | undefined;
  /** Sends a safe request a second time if it has no answer after `afterMs`. Default: none. */
  hedge?: { afterMs: number } | false | undefined;
  /** How long each attempt may take to get the response's headers. Default 10,000. */
  timeoutMs?: number | undefined;
  /** Limits the whole call, with its waits and retries. Default: three times `timeoutMs`, until the headers. */
  totalTimeoutMs?: number | undefined;
  /** When an attempt ends. Default `'headers'`. With `'body'`, `timeoutMs` also limits each pause in the body. */
  until?: 'headers' | 'body' | undefined;
  /** Gives each host its own circuit, limit and cap. */
  perHost?: boolean | undefined;
  /** Gives each POST and PATCH that lacks one an `Idempotency-Key`, which lets it be repeated. */
  idempotencyKey?: boolean | undefined;
}

const UnlessFalse = <Schema extends TSchema>(schema: Schema) =>
  Type.Optional(Type.Union([schema, Type.Literal(false)]));

/** The shape of the options. `settingsOf` also checks that their values fit together. */
export const UpstreamOptionsSchema = Strict({
  breaker: UnlessFalse(BreakerOptionsSchema),
  limiter: UnlessFalse(LimiterOptionsSchema),
  bulkhead: UnlessFalse(BulkheadOptionsSchema),
  retry: UnlessFalse(RetrySchema),
  hedge: UnlessFalse(Strict({ afterMs: TimeoutMsSchema })),
  ...ResilientFetchSchema.properties,
  totalTimeoutMs: Type.Optional(TimeoutMsSchema),
  perHost: Type.Optional(Type.Boolean()),
  idempotencyKey: Type.Optional(Type.Boolean()),
} satisfies Record<keyof UpstreamOptions, TSchema>);

const OPTION_NAMES = fieldNames(UpstreamOptionsSchema);

const BREAKER: BreakerOptions = { trip: { consecutiveFailures: 10 }, openMs: 10_000, maxRetryAfterMs: 60_000 };
const RETRY: RetryOptions = { maxRetries: 2, baseDelayMs: 200 };

export type UpstreamSettings = Readonly<ReturnType<typeof settingsOf>>;

/** Checks options and fills in defaults. It throws `ConfigError`, and declares nothing. */
export function settingsOf(options: UpstreamOptions) {
  // A limiter has four shapes, and its own check knows best which one was meant.
  if (options?.limiter) checkWithin('limiter', () => checkLimiter(options.limiter as LimiterOptions));
  validate(UpstreamOptionsSchema, options);
  const { hedge, timeoutMs = 10_000, until, perHost = false, idempotencyKey = false } = options;
  const totalTimeoutMs = options.totalTimeoutMs ?? Math.min(3 * timeoutMs, MAX_TIMER_MS);
  // A call that started just before its deadline would time out, and the breaker would blame the dependency.
  const maxWaitMs = Math.floor(totalTimeoutMs - Math.min(timeoutMs, totalTimeoutMs / 2));

  const breaker = options.breaker === false ? undefined : withDefaults(BREAKER, options.breaker);
  const retry = options.retry === false ? undefined : withDefaults(RETRY, options.retry);
  const bulkhead = options.bulkhead ? withDefaults({ maxWaitMs } as BulkheadOptions, options.bulkhead) : undefined;
  if (breaker) checkWithin('breaker', () => breakerKind.resolve(breaker));
  if (bulkhead) checkWithin('bulkhead', () => bulkheadKind.resolve(bulkhead));
  if (retry?.budget !== undefined) checkPolicy(retry.budget, 'retry.budget');
  if (hedge && hedge.afterMs >= Math.min(timeoutMs, totalTimeoutMs)) {
    throw new ConfigError('hedge.afterMs', 'must be less than timeoutMs and totalTimeoutMs');
  }

  return {
    breaker,
    limiter: options.limiter || undefined,
    bulkhead,
    retry,
    hedgeAfterMs: hedge ? hedge.afterMs : undefined,
    timeoutMs,
    totalTimeoutMs,
    /** Only a total that was asked for cuts a body short. */
    totalCoversBody: options.totalTimeoutMs !== undefined,
    /** How long after its start a call may still wait for a token or a permit. */
    maxWaitMs,
    until,
    perHost,
    idempotencyKey,
  };
}

function checkLimiter(options: LimiterOptions): void {
  const rule = limiterKind.resolve(options).ruleSet.rules.find(({ perMember }) => perMember);
  if (rule === undefined) return;
  const field = 'rules' in options ? `rules.${rule.name}.perMember` : 'perMember';
  throw new ConfigError(field, 'cannot be used here, since a request has no member. For a limit by host, set perHost');
}

/** A field that is `undefined` keeps its default. */
function withDefaults<Options extends object>(defaults: Options, given: Options | undefined): Options {
  const fields = fieldsOf(given ?? {}, OPTION_NAMES).filter(([, value]) => value !== undefined);
  return { ...defaults, ...Object.fromEntries(fields) };
}
