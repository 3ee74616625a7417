// A bulkhead's options: their schema, their defaults, the settings that they become, and a subject's own cap.

import { Type } from '@sinclair/typebox';
import { ConfigError } from '../core/errors.js';
import { Count, Duration, fieldNames, RuleName, Strict, sharedProperties } from '../core/options.js';
import { checkKnownFields, checkName, MAX_COUNT, validate } from '../core/validate.js';
import type { SharedKind, SharedPolicy, SharedSettings } from '../fleet/shared-policy.js';
import type { BulkheadOptions, BulkheadPlan, SubjectBulkheadOptions } from './types.js';

/** A shorter lease would be lost to an ordinary pause for garbage collection. */
const MIN_LEASE_MS = 100;

export const BulkheadOptionsSchema = Strict({
  maxConcurrent: Count(),
  plans: Type.Optional(Type.Record(RuleName, Strict({ maxConcurrent: Count() }))),
  maxQueue: Type.Optional(Count()),
  maxWaitMs: Type.Optional(Duration(0)),
  leaseMs: Type.Optional(Duration(MIN_LEASE_MS)),
  maxHoldMs: Type.Optional(Duration()),
  order: Type.Optional(Type.Union([Type.Literal('fifo'), Type.Literal('fair')])),
  adaptive: Type.Optional(Type.Boolean()),
  minConcurrent: Type.Optional(Count(1)),
  isOverload: Type.Optional(Type.Function([Type.Unknown()], Type.Unknown())),
  ...sharedProperties,
});

export interface BulkheadSettings extends SharedSettings {
  readonly maxConcurrent: number;
  /** Absent unless some are declared. */
  readonly plans?: Readonly<Record<string, BulkheadPlan>>;
  readonly maxQueue: number;
  readonly maxWaitMs: number;
  readonly leaseMs: number;
  readonly maxHoldMs: number;
  /** `undefined` is first in, first out. */
  readonly order: 'fifo' | 'fair' | undefined;
  /** These three are absent unless the cap is adaptive. */
  readonly adaptive?: true;
  readonly minConcurrent?: number;
  readonly isOverload?: BulkheadOptions['isOverload'];
  /** How many calls may really wait. None do when waiting is not allowed, or cannot help. */
  readonly queueSize: number;
}

function queueSizeOf(
  maxConcurrent: number,
  { maxQueue, maxWaitMs }: Pick<BulkheadSettings, 'maxQueue' | 'maxWaitMs'>,
): number {
  return maxConcurrent === 0 || maxWaitMs === 0 ? 0 : maxQueue;
}

function adaptiveSettings(options: BulkheadOptions): Partial<BulkheadSettings> {
  const { adaptive, maxConcurrent, minConcurrent = 1, isOverload } = options;
  if (!adaptive) {
    const stray = (['minConcurrent', 'isOverload'] as const).find((name) => options[name] !== undefined);
    if (stray) throw new ConfigError(stray, 'applies only with adaptive: true');
    return {};
  }
  // A cap of 0 refuses every call, which an operator must be able to ask for by itself.
  if (minConcurrent > maxConcurrent && maxConcurrent > 0) {
    throw new ConfigError('minConcurrent', `must be at most maxConcurrent (${maxConcurrent})`);
  }
  return { adaptive, minConcurrent, isOverload };
}

function planSettings({ plans }: BulkheadOptions): Partial<BulkheadSettings> {
  if (plans === undefined) return {};
  const copies = Object.entries(plans).map(([name, { maxConcurrent }]) => [
    checkName(name, 'plans'),
    { maxConcurrent },
  ]);
  return { plans: Object.fromEntries(copies) };
}

type BulkheadCounter = 'granted' | 'leasesLost';

export type BulkheadPolicy = SharedPolicy<BulkheadSettings, BulkheadCounter>;

export const bulkheadKind: SharedKind<BulkheadSettings, BulkheadCounter> = {
  name: 'bulkhead',
  admitted: 'granted',
  counters: ['granted', 'refused', 'shadowRefused', 'leasesLost'],
  schema: BulkheadOptionsSchema,
  optionNames: fieldNames(BulkheadOptionsSchema),
  resolve(given: unknown): BulkheadSettings {
    const options = validate(BulkheadOptionsSchema, given) as BulkheadOptions;
    const {
      maxConcurrent,
      maxQueue = 100,
      maxWaitMs = 10_000,
      leaseMs = 10_000,
      maxHoldMs = 600_000,
      order,
      shadow = false,
      whenRedisDown,
    } = options;
    const queueSize = queueSizeOf(maxConcurrent, { maxQueue, maxWaitMs });
    const fixed = { maxConcurrent, maxQueue, maxWaitMs, leaseMs, maxHoldMs, order, queueSize, shadow, whenRedisDown };
    return { ...fixed, ...planSettings(options), ...adaptiveSettings(options) };
  },
};

/** What a call said of its subject's cap: a plan, a number, or both. A plan's number is read late, to follow patches. */
export interface SubjectCap {
  readonly plan: string | undefined;
  readonly maxConcurrent: number | undefined;
  /** The bulkhead's own cap before any patch. */
  readonly declared: number;
}

/** How many calls one semaphore lets run, and wait. */
export type Limits = Pick<BulkheadSettings, 'maxConcurrent' | 'queueSize'>;

const SUBJECT_OPTION_NAMES = ['plan', 'maxConcurrent'];

/** Checks the options of `bulkhead.for` against the declaration. It runs for each call, so it walks no schema. */
export function subjectCapOf(options: SubjectBulkheadOptions, declaration: BulkheadOptions): SubjectCap | undefined {
  checkKnownFields(options, SUBJECT_OPTION_NAMES);
  const { plan, maxConcurrent } = options;
  if (plan === undefined && maxConcurrent === undefined) return undefined;
  if (plan !== undefined) checkPlan(plan, declaration);
  if (maxConcurrent !== undefined) checkCap(maxConcurrent);
  return { plan, maxConcurrent, declared: declaration.maxConcurrent };
}

function checkPlan(plan: unknown, { plans = {} }: BulkheadOptions): void {
  if (typeof plan === 'string' && Object.hasOwn(plans, plan)) return;
  throw new ConfigError('plan', `is not a known plan (known: ${Object.keys(plans).join(', ') || 'none'})`);
}

function checkCap(maxConcurrent: number): void {
  if (Number.isInteger(maxConcurrent) && maxConcurrent >= 0 && maxConcurrent <= MAX_COUNT) return;
  throw new ConfigError('maxConcurrent', `must be a whole number, at least 0, at most ${MAX_COUNT}`);
}

/**
 * An operator who lowers the bulkhead's cap wants less load, so that patch is a ceiling on every subject's cap. A patch
 * that raises it leaves them alone.
 */
export function limitsOf(settings: BulkheadSettings, cap: SubjectCap | undefined): Limits {
  if (cap === undefined) return settings;
  const ceiling = settings.maxConcurrent < cap.declared ? settings.maxConcurrent : Infinity;
  const plan = cap.plan === undefined ? undefined : settings.plans?.[cap.plan];
  const maxConcurrent = Math.min(cap.maxConcurrent ?? (plan ?? settings).maxConcurrent, ceiling);
  return { maxConcurrent, queueSize: queueSizeOf(maxConcurrent, settings) };
}
