// A reply from Redis that is kept to answer later takes: how old it is, and how a refusal is repeated.
import { performance } from '../../core/timers.js';
import { type Costs, costAt, NEVER, type RuleResult, type TakeResult } from '../request.js';

/** How long a reply may answer takes. The manual promises 250 ms, which leaves time to return unspent tokens. */
export const MAX_AGE_MS = 200;

/** One reading of each clock. */
export interface Instant {
  readonly monotonicMs: number;
  /** The monotonic clock stops while a machine is suspended, and this one does not. It only makes a reply expire sooner. */
  readonly wallMs: number;
  /** The client's `clock` option, if it has one. */
  readonly injectedMs: number | undefined;
}

export const instant = (injectedMs: number | undefined): Instant => ({
  monotonicMs: performance.now(),
  wallMs: Date.now(),
  injectedMs,
});

/** Reading the wall clock is a fifth of a cached take's work, so takes this close together share one reading. */
const SHARED_READING_MS = 0.01;
let lastReading = instant(undefined);

/** `instant`, but up to `SHARED_READING_MS` early. */
export function recentInstant(injectedMs: number | undefined): Instant {
  const isRecent = performance.now() - lastReading.monotonicMs < SHARED_READING_MS;
  if (!isRecent || injectedMs !== lastReading.injectedMs) lastReading = instant(injectedMs);
  return lastReading;
}

/** What Redis answered, and how old that is. Redis decided at some moment between `sentAt` and `receivedAt`. */
export class TimedReply {
  /** The time from the decision until a ban, an override or an assignment lapses. */
  readonly #holdsForMs: number;

  constructor(
    readonly result: TakeResult,
    readonly sentAt: Instant,
    readonly receivedAt: Instant,
  ) {
    const { control, at } = result;
    const ends = [control?.ban, control?.override, control?.assignment].map((part) => part?.expiresAt ?? at);
    this.#holdsForMs = Math.min(...ends.filter((end) => end > at)) - at;
  }

  /** The most time that may have passed on Redis's clock, or `Infinity` if the reply must no longer be used. */
  maxAgeMs(now: Instant): number {
    const elapsedMs = now.monotonicMs + SHARED_READING_MS - this.sentAt.monotonicMs;
    if (elapsedMs >= MAX_AGE_MS || now.wallMs - this.sentAt.wallMs >= MAX_AGE_MS) return Infinity;
    // Redis rounds its time down, so its next millisecond may begin at once.
    const ageMs = now.injectedMs === undefined ? elapsedMs + 1 : now.injectedMs - this.result.at;
    return ageMs >= 0 && ageMs < this.#holdsForMs ? ageMs : Infinity;
  }

  /** The whole milliseconds that have surely passed. Times told to callers use this, so that none is too short. */
  minAgeMs(now: Instant): number {
    if (now.injectedMs !== undefined) return now.injectedMs - this.result.at;
    return Math.floor(now.monotonicMs - this.receivedAt.monotonicMs);
  }
}

/** A refusal by Redis, repeated for as long as Redis would give it too. */
export class CachedRefusal {
  /** By rule: the cost of the takes that have gone on to Redis since the retry time. */
  readonly #passed: number[];

  constructor(
    private readonly costs: Costs,
    private readonly reply: TimedReply,
  ) {
    this.#passed = reply.result.rules.map(() => 0);
  }

  /** `undefined` if Redis has to be asked. */
  repeat(costs: Costs, peek: boolean, now: Instant): TakeResult | undefined {
    const maxAgeMs = this.reply.maxAgeMs(now);
    if (maxAgeMs === Infinity) return undefined;
    const { status, at, blockedMs, rules: refused } = this.reply.result;
    const ageMs = this.reply.minAgeMs(now);
    // A copy, and no new array: see "Speed" in docs/internals/architecture.md.
    const rules = refused.slice();
    // A refusal for the limit stands only while some rule surely has no room yet.
    let stands = status !== 'limited';
    for (let i = 0; i < refused.length; i++) {
      const ofRule = refused[i] as RuleResult;
      const { rule, used, chargeId, detailMs } = ofRule;
      const cost = costAt(costs, i);
      // A cheaper take may pass, and one above the capacity is refused for another reason.
      if (cost < costAt(this.costs, i) || (cost > rule.capacity && ofRule.waitMs !== NEVER)) return undefined;
      // A costlier take may have longer to wait for a rule that had room for the refused one.
      if (status === 'limited' && ofRule.waitMs === 0 && used + cost > rule.capacity) return undefined;
      const fullWaitMs = this.#waitMs(ofRule, i, cost);
      stands ||= fullWaitMs > maxAgeMs;
      const waitMs = fullWaitMs === NEVER ? NEVER : Math.max(0, fullWaitMs - ageMs);
      rules[i] = { rule, used, resetMs: Math.max(0, waitMs, ofRule.resetMs - ageMs), chargeId, detailMs, waitMs };
    }
    if (stands) return { status, at, rules, blockedMs: blockedMs > 0 ? blockedMs - ageMs : blockedMs };
    if (!peek) this.#notePassed(costs);
    return undefined;
  }

  #notePassed(costs: Costs): void {
    const passed = this.#passed;
    for (let i = 0; i < passed.length; i++) passed[i] = (passed[i] as number) + costAt(costs, i);
  }

  /**
   * The wait for one rule, counted from the refusal. An empty bucket gains tokens at a known rate, so only as many
   * takes go on to Redis as it can have tokens for. The others wait behind them.
   */
  #waitMs({ rule, waitMs }: RuleResult, index: number, cost: number): number {
    if (rule.algorithm !== 'token-bucket' || waitMs <= 0 || rule.limit === 0) return waitMs;
    const moreTokens = (this.#passed[index] as number) + cost - costAt(this.costs, index);
    return waitMs + Math.floor((moreTokens * rule.windowMs) / rule.limit);
  }
}
