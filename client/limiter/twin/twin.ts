import { LRUCache } from 'lru-cache';
import { type Ask, costAt } from '../ask.js';
import { type Mandate, NEVER, type Outcome, type Receipt, type Verdict } from '../outcome.js';
import { lockKey, membersKey, type Plan, type PlannedRule } from '../plan.js';
import { WindowMeter } from './fixed-window.js';
import type { Cell, Meter } from './meter.js';
import { LogMeter } from './sliding-log.js';
import { BucketMeter } from './token-bucket.js';

/** In small objects: about 50 MB at worst. Past it, the subjects seen longest ago start afresh. */
const MAX_WEIGHT = 500_000;
/** A key, its place in the cache and a state weigh about as much as five log entries. */
const KEY_WEIGHT = 4;
/** An encoded subject and member may run to 12 KB. */
const CHARACTERS_PER_WEIGHT = 64;

const METERS = { 'token-bucket': BucketMeter, 'fixed-window': WindowMeter, 'sliding-log': LogMeter };

/** The limiter scripts in memory, for every limiter of a client. `rules` are the ones in force, by the plan's order. */
export class LimiterTwin {
  readonly #cache = new LRUCache<string, object>({ maxSize: MAX_WEIGHT });
  #resets = 0;

  /** See lua/limiter/take.lua. */
  take(ask: Ask, rules: readonly PlannedRule[], ban: Mandate | undefined, now: number): Outcome {
    const meters = rules.map((rule, index) => this.#meter(ask, rule, index, now));
    const waits = rules.map(({ capacity }, index) => {
      const [meter, cost] = [meters[index] as Meter, costAt(ask.costs, index)];
      const excess = meter.used + cost - capacity;
      return cost > capacity ? NEVER : excess > 0 ? meter.waitMs(excess) : 0;
    });

    let verdict: Verdict = waits.includes(NEVER) ? 'too-costly' : waits.some(Boolean) ? 'limited' : 'allowed';
    let blockedMs = 0;
    if (ban) {
      [verdict, blockedMs] = ['banned', ban.expiresAt === undefined ? NEVER : ban.expiresAt - now];
    } else if (ask.plan.blockMs > 0) {
      blockedMs = Math.max(this.#lockedMs(ask, undefined, now), this.#lockedMs(ask, ask.member, now));
      if (blockedMs > 0) {
        verdict = 'locked';
      } else if (verdict === 'limited' && !ask.peek) {
        const sharedRuleRefused = rules.some(({ perMember }, index) => !perMember && waits[index] !== 0);
        blockedMs = this.#lock(ask, sharedRuleRefused ? undefined : ask.member, now);
      }
    }

    const outcomes = rules.map((rule, index) => {
      const [meter, cost] = [meters[index] as Meter, verdict === 'allowed' ? costAt(ask.costs, index) : 0];
      if (!ask.peek && (cost > 0 || meter.rebased)) meter.charge(cost);
      return { rule, used: meter.used, waitMs: waits[index] as number, resetMs: meter.resetMs(), mark: meter.mark };
    });
    return { verdict, at: now, rules: outcomes, blockedMs };
  }

  /** See lua/limiter/settle.lua. */
  settle(ask: Ask, rules: readonly PlannedRule[], receipts: readonly Receipt[], now: number): void {
    for (const [index, rule] of rules.entries()) {
      const [meter, receipt] = [this.#meter(ask, rule, index, now, true), receipts[index] as Receipt];
      const overrun = Math.min(receipt.change, 2 * rule.capacity - meter.used);
      if (receipt.change < 0) meter.refund(-receipt.change, receipt);
      else if (overrun > 0) meter.charge(overrun);
    }
  }

  reset(plan: Plan, stem: string, member: string | undefined): void {
    for (const key of plan.usageKeys(stem, member && this.#memberName(stem, member))) this.#cache.delete(key);
    if (member === undefined) this.#cache.delete(membersKey(stem));
  }

  /** Members' keys carry a number that a reset of the subject drops, which orphans them all at once. */
  #memberName(stem: string, member: string): string {
    const cell = this.#cell<{ round: number }>(membersKey(stem));
    const state = cell.state ?? { round: ++this.#resets };
    cell.save(state);
    return `${member}:${state.round}`;
  }

  #meter({ plan, stem, member }: Ask, rule: PlannedRule, index: number, now: number, settling = false): Meter {
    const key = plan.stateKey(index, stem, rule.perMember ? this.#memberName(stem, member as string) : undefined);
    return new METERS[rule.algorithm](this.#cell<never>(key), rule, now, settling);
  }

  #lockCell({ stem }: Ask, member: string | undefined): Cell<{ until: number }> {
    return this.#cell(lockKey(stem, member && this.#memberName(stem, member)));
  }

  #lock(ask: Ask, member: string | undefined, now: number): number {
    this.#lockCell(ask, member).save({ until: now + ask.plan.blockMs });
    return ask.plan.blockMs;
  }

  #lockedMs(ask: Ask, member: string | undefined, now: number): number {
    const leftMs = (this.#lockCell(ask, member).state?.until ?? now) - now;
    if (leftMs <= 2 * ask.plan.blockMs) return Math.max(leftMs, 0);
    return ask.peek ? ask.plan.blockMs : this.#lock(ask, member, now);
  }

  #cell<State extends object>(key: string): Cell<State> {
    const keyWeight = KEY_WEIGHT + Math.floor(key.length / CHARACTERS_PER_WEIGHT);
    return {
      state: this.#cache.get(key) as State | undefined,
      save: (state, weight = 1) => void this.#cache.set(key, state, { size: keyWeight + weight }),
    };
  }
}
