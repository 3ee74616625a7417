// How an adaptive cap moves without Redis. It mirrors lua/bulkhead/cap.lua, which explains the method, the constants
// and the fields. Change both together.

const FIRST_TARGET = 20;
const SUCCESSES_PER_PLACE = 16;
const MIN_ROUND_CALLS = 16;
const MAX_ROUND_CALLS = 500;
const MIN_ROUND_MS = 100;
const STANDARD_ERRORS_PER_STEP = 6;
const MAX_SETTLING_VARIANCE = 5;
const MIN_STEP = 1.25;
const MAX_STEP_UP = 2;
const MAX_STEP_DOWN = 4;
const RAISE_EXPONENT = 0.7;
const LOWER_EXPONENT = 0.5;
const SLOW_RATIO = 1.4;
const RAISES_PER_CHECK = 8;
const WATCHING = 0;
const SETTLING = 1;
const MEASURING = 2;
const MIN_CHECK_OVERLOADS = 8;
const CHECK_BELOW = 0.75;
const MIN_SETTLING_CALLS = 8;
const SETTLING_CALLS_PER_PLACE = 3;
const MIN_MEASURED_CALLS = 32;
const MIN_BACKGROUND_RISE = 0.05;
const ALLOWANCE_CALLS = 64;
const BACKGROUND_DECAY = 0.99;
const HOLD_PER_PAUSE = 16;
const MAX_HOLD_MS = 300_000;

/** The calls that have ended since the last report. */
export interface Sample {
  /** How many succeeded, the sum of their latencies, and the sum of the squares of those. */
  count: number;
  sumMs: number;
  sumSquares: number;
  overloads: number;
  pause?: Pause;
}

/** A breaker has stopped all calls for `ms`, to obey the `Retry-After` of a call that ran under a cap of `limit`. */
export interface Pause {
  readonly ms: number;
  readonly limit: number;
}

export interface Bounds {
  readonly minConcurrent: number;
  readonly maxConcurrent: number;
}

type Learned = 'ceiling' | 'target' | 'unloadedMs' | 'variance' | 'step' | 'failedRaises' | 'slowRounds' | 'ranFull';
type Round = 'from' | 'fromMs' | 'skip' | 'startedAt' | 'peak' | 'count' | 'sumMs' | 'sumSquares';
type Background = 'background' | 'allowance' | 'tallyCount' | 'tallyOverloads' | 'phase' | 'fellFrom';
type Hold = 'pausedUntil' | 'holdUntil' | 'holdLimit';
export type Cap = Record<Learned | Round | Background | Hold, number>;

const clamp = (value: number, low: number, high: number): number => Math.min(Math.max(value, low), high);
const smallestStep = (variance: number): number => clamp(1 + Math.sqrt(variance), MIN_STEP, MAX_STEP_UP);

export function newCap(now: number, target: number = FIRST_TARGET): Cap {
  const learned = { ceiling: Infinity, target, unloadedMs: Infinity, variance: 1, step: MAX_STEP_UP };
  const round = { from: 0, fromMs: 0, skip: 0, startedAt: now, peak: 0, count: 0, sumMs: 0, sumSquares: 0 };
  const background = { background: 0, allowance: 0, tallyCount: 0, tallyOverloads: 0, phase: WATCHING, fellFrom: 0 };
  const hold = { pausedUntil: 0, holdUntil: 0, holdLimit: 0 };
  return { ...learned, failedRaises: 0, slowRounds: 0, ranFull: 0, ...round, ...background, ...hold };
}

/** With nothing learned yet, it gives the cap that a bulkhead starts with. */
export function withinBounds(learned: number | undefined, { minConcurrent, maxConcurrent }: Bounds): number {
  return clamp(learned ?? FIRST_TARGET, minConcurrent, maxConcurrent);
}

export const learnedLimit = ({ ceiling, target }: Cap): number => Math.floor(Math.min(ceiling, target));

export function limitOf(cap: Cap, bounds: Bounds): number {
  return withinBounds(learnedLimit(cap), bounds);
}

/** `inUse` counts the permits that were held just before the sample's calls ended. */
export function observe(cap: Cap, bounds: Bounds, sample: Sample, inUse: number, now: number): void {
  if (bounds.maxConcurrent === 0) return;
  cap.target = clamp(cap.target, bounds.minConcurrent, bounds.maxConcurrent);
  cap.peak = Math.max(cap.peak, inUse);
  moveCeiling(cap, bounds, sample, inUse);
  holdCeiling(cap, bounds, sample.pause, now);
  if (cap.skip > 0) {
    cap.skip = cap.skip - sample.count - sample.overloads;
    cap.startedAt = now;
    cap.peak = inUse;
    return;
  }
  cap.count += sample.count;
  cap.sumMs += sample.sumMs;
  cap.sumSquares += sample.sumSquares;
  if (cap.count < MIN_ROUND_CALLS || Math.abs(now - cap.startedAt) < MIN_ROUND_MS) return;

  const meanMs = cap.sumMs / cap.count;
  const variance = Math.max(cap.sumSquares / cap.count / (meanMs * meanMs) - 1, cap.variance / 2);
  const step = Math.max(cap.step, smallestStep(variance));
  const needed = (STANDARD_ERRORS_PER_STEP / (step - 1)) ** 2 * variance * step;
  if (cap.count < Math.min(needed, MAX_ROUND_CALLS)) return;
  cap.variance = variance;
  endRound(cap, bounds, meanMs);
  cap.startedAt = now;
  cap.peak = inUse;
  cap.count = 0;
  cap.sumMs = 0;
  cap.sumSquares = 0;
}

function moveCeiling(cap: Cap, bounds: Bounds, sample: Sample, inUse: number): void {
  const limit = limitOf(cap, bounds);
  if (inUse >= limit) cap.ranFull = inUse;
  if (cap.phase === WATCHING) cap.ceiling += Math.min(sample.count, cap.ranFull) / SUCCESSES_PER_PLACE;
  cap.ranFull = Math.max(0, cap.ranFull - sample.count - sample.overloads);
  const overloads = sample.overloads - spendAllowance(cap, sample);
  checkBackground(cap, limit, sample.count, cap.phase === WATCHING ? overloads : sample.overloads);
  if (overloads === 0) return;
  const before = Math.min(cap.ceiling, cap.target);
  const kept = cap.background > MIN_BACKGROUND_RISE ? before : clamp(cap.peak, before / 2, before);
  cap.ceiling = Math.max(bounds.minConcurrent, kept - overloads);
}

function spendAllowance(cap: Cap, { count, overloads }: Sample): number {
  const earned = cap.allowance + count * cap.background;
  const spent = cap.phase === SETTLING ? 0 : Math.min(overloads, Math.floor(earned));
  cap.allowance = Math.min(earned - spent, cap.background * ALLOWANCE_CALLS);
  cap.background *= BACKGROUND_DECAY ** (earned - spent - cap.allowance);
  return spent;
}

function startPhase(cap: Cap, phase: number): void {
  cap.phase = phase;
  cap.tallyCount = 0;
  cap.tallyOverloads = 0;
  if (phase === WATCHING) cap.fellFrom = 0;
}

function learnBackground(cap: Cap, measured: number): void {
  if (measured > cap.background + MIN_BACKGROUND_RISE) {
    cap.background = measured;
    cap.allowance = 0;
    cap.ceiling = Math.max(cap.ceiling, cap.fellFrom);
  } else {
    cap.background = (cap.background + measured) / 2;
  }
}

function checkBackground(cap: Cap, limit: number, count: number, overloads: number): void {
  cap.tallyCount += count;
  cap.tallyOverloads += overloads;
  if (cap.tallyOverloads >= cap.tallyCount + MIN_CHECK_OVERLOADS) {
    cap.background = 0;
    cap.allowance = 0;
    startPhase(cap, WATCHING);
  } else if (cap.phase === WATCHING) {
    cap.fellFrom = Math.max(cap.fellFrom, limit);
    const needed = limit <= cap.fellFrom * CHECK_BELOW ? MIN_CHECK_OVERLOADS / 2 : Math.max(MIN_CHECK_OVERLOADS, limit);
    if (Math.min(cap.tallyOverloads, cap.tallyCount) >= needed) startPhase(cap, SETTLING);
  } else if (cap.phase === SETTLING) {
    if (cap.tallyCount >= Math.max(MIN_SETTLING_CALLS, SETTLING_CALLS_PER_PLACE * limit)) startPhase(cap, MEASURING);
  } else if (cap.tallyCount >= Math.max(MIN_MEASURED_CALLS, limit)) {
    learnBackground(cap, cap.tallyOverloads / cap.tallyCount);
    startPhase(cap, WATCHING);
  }
}

function holdCeiling(cap: Cap, { minConcurrent }: Bounds, pause: Pause | undefined, now: number): void {
  // The clock has stepped back.
  if (cap.holdUntil > now + MAX_HOLD_MS) {
    cap.pausedUntil = 0;
    cap.holdUntil = 0;
  }
  if (pause && now >= cap.pausedUntil) {
    if (now >= cap.holdUntil) cap.holdUntil = now + Math.min(pause.ms * HOLD_PER_PAUSE, MAX_HOLD_MS);
    cap.pausedUntil = Math.min(now + pause.ms, cap.holdUntil);
    cap.holdLimit = Math.max(minConcurrent, Math.floor(pause.limit * (1 - 1 / SUCCESSES_PER_PLACE)));
  }
  if (now < cap.holdUntil) cap.ceiling = Math.min(cap.ceiling, cap.holdLimit);
}

function moveTarget(cap: Cap, target: number, step: number, from = 0, fromMs = 0): void {
  cap.skip = Math.max(cap.peak, target) * (1 + Math.min(cap.variance, MAX_SETTLING_VARIANCE));
  cap.target = target;
  cap.step = step;
  cap.from = from;
  cap.fromMs = fromMs;
}

function endRound(cap: Cap, { minConcurrent, maxConcurrent }: Bounds, meanMs: number): void {
  const { from, fromMs, target, variance } = cap;
  const used = Math.min(cap.peak, target);
  const lowered = from > target;
  const raised = from > 0 && !lowered;
  if (meanMs < cap.unloadedMs) cap.unloadedMs = Math.min((cap.unloadedMs + meanMs) / 2, meanMs * MIN_STEP);
  const isSlow = meanMs > cap.unloadedMs * (SLOW_RATIO + Math.sqrt(variance) / 4);
  cap.slowRounds = isSlow ? cap.slowRounds + 1 : 0;
  const isCheckDue = cap.failedRaises % RAISES_PER_CHECK === 1;

  if (lowered && fromMs / meanMs <= (from / target) ** LOWER_EXPONENT) {
    cap.unloadedMs = Math.min(meanMs, 2 * cap.unloadedMs);
    cap.slowRounds = 0;
    moveTarget(cap, from, MIN_STEP);
  } else if (raised && used > from && meanMs / fromMs > (used / from) ** RAISE_EXPONENT) {
    cap.failedRaises++;
    moveTarget(cap, from, MIN_STEP);
  } else if (used > minConcurrent && (lowered || cap.slowRounds > 1 || isCheckDue)) {
    if (isCheckDue) cap.failedRaises++;
    const step = clamp(meanMs / cap.unloadedMs / MIN_STEP, smallestStep(variance), MAX_STEP_DOWN);
    moveTarget(cap, clamp(Math.floor(used / step + 0.5), minConcurrent, used - 1), step, used, meanMs);
  } else if (!isSlow && used === target && target < maxConcurrent) {
    const step = clamp(raised ? cap.step * cap.step : cap.step, smallestStep(variance), MAX_STEP_UP);
    moveTarget(cap, clamp(Math.floor(used * step + 0.5), used + 1, maxConcurrent), step, used, meanMs);
  } else {
    if (used <= minConcurrent) cap.unloadedMs = meanMs;
    cap.step = MIN_STEP;
    cap.from = 0;
  }
}
