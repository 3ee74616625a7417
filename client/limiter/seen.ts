import { LRUCache } from 'lru-cache';
import { type Ask, costAt } from './ask.js';
import type { Control, Outcome, RuleOutcome } from './outcome.js';
import { lockKey } from './plan.js';

const MAX_SUBJECTS = 20_000;
/** A very long subject counts as several. */
const BOUNDS = { maxSize: MAX_SUBJECTS, sizeCalculation: (_: unknown, key: string): number => 1 + (key.length >> 8) };

/**
 * A copy of a subject's last refusal, overwritten in place. Each call's own objects, if kept, would reach the old
 * generation, and collecting them there doubles the CPU of a take.
 */
class Refusal {
  spec = '';
  costs: Ask['costs'] = 0;
  at = 0;
  blockedMs = 0;
  readonly rules: RuleOutcome[] = [];

  copy({ plan, costs }: Ask, { at, blockedMs, rules }: Outcome): void {
    [this.spec, this.costs, this.at, this.blockedMs] = [plan.spec, costs, at, blockedMs];
    for (const [index, rule] of rules.entries()) this.rules[index] = Object.assign(this.rules[index] ?? {}, rule);
    this.rules.length = rules.length;
  }
}

/** What Redis has told this replica that should still hold if Redis goes down: refusals, bans and overrides. */
export class Seen {
  /** Apart from the refusals, so that a flood of those cannot push a ban out. */
  readonly #controls = new LRUCache<string, Control>(BOUNDS);
  readonly #refusals = new LRUCache<string, Refusal>(BOUNDS);

  note(ask: Ask, outcome: Outcome): void {
    if (outcome.control || this.#controls.size > 0) this.setControl(ask.stem, outcome.control);
    if (outcome.verdict === 'limited' || outcome.verdict === 'locked') {
      this.#refusalAt(refusalKey(ask.stem, ask.member)).copy(ask, outcome);
    } else if (outcome.verdict === 'allowed' && !ask.peek && this.#refusals.size > 0) {
      this.forget(ask.stem, ask.member);
    }
  }

  setControl(stem: string, control: Control | undefined): void {
    if (control?.ban || control?.override) this.#controls.set(stem, control);
    else this.#controls.delete(stem);
  }

  control(stem: string): Control | undefined {
    return this.#controls.get(stem);
  }

  forget(stem: string, member: string | undefined): void {
    this.#refusals.delete(refusalKey(stem, member));
  }

  /** Redis's last refusal as of `now`, if it would still refuse this call. */
  refusal(ask: Ask, now: number): Outcome | undefined {
    const seen = this.#refusals.get(refusalKey(ask.stem, ask.member));
    if (seen?.spec !== ask.plan.spec) return undefined;
    const left = (ms: number): number => Math.max(0, ms - Math.max(0, now - seen.at));
    const rules = seen.rules.map((rule, index) => {
      const asCostly = costAt(ask.costs, index) >= costAt(seen.costs, index);
      return { ...rule, waitMs: asCostly ? left(rule.waitMs) : 0, resetMs: left(rule.resetMs) };
    });
    const blockedMs = left(seen.blockedMs);
    if (blockedMs === 0 && rules.every(({ waitMs }) => waitMs === 0)) return undefined;
    return { verdict: blockedMs > 0 ? 'locked' : 'limited', at: now, rules, blockedMs };
  }

  #refusalAt(key: string): Refusal {
    let refusal = this.#refusals.get(key);
    if (refusal === undefined) {
      refusal = new Refusal();
      this.#refusals.set(key, refusal);
    }
    return refusal;
  }
}

const refusalKey = (stem: string, member: string | undefined): string =>
  member === undefined ? stem : lockKey(stem, member);
