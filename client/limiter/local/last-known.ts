// What Redis last told this replica about each subject, for it to go on from in an outage.
import { LRUCache } from 'lru-cache';
import { MAX_MARKED_SUBJECTS } from '../../fleet/marks.js';
import type { Control } from '../control.js';
import { type Correction, costAt, type RuleResult, type TakeRequest, type TakeResult } from '../request.js';
import { ownerKey, type ResolvedRule } from '../rules.js';

const MAX_SUBJECTS = 50_000;
/** A very long subject counts as several. */
const sizeCalculation = (_: unknown, key: string): number => 1 + (key.length >> 8);
/** A sliding log's usage is taken to be spread evenly, over this many entries. */
const LOG_ENTRIES = 16;

/**
 * One rule's usage as of Redis's last reply, and this replica's part in it. It is overwritten in place: a new object
 * for each reply would reach the old generation, and collecting it there doubles the CPU of a take.
 */
export class KnownUsage {
  /** 0 until the first reply. */
  #at = 0;
  #used = 0;
  #resetMs = 0;
  /** Of a sliding log: how long until any of it comes back. */
  #firstReturnMs = 0;
  /** What this replica and the whole fleet have spent of late: over the last one to two limits' worth. */
  #own = 0;
  #fleet = 0;
  /** The part of a unit that `weigh` has rounded off so far. */
  #remainder = 0;

  /** `cost` is what the call was charged. */
  note({ rule, used, resetMs, detailMs = 0, waitMs }: RuleResult, cost: number, at: number, replicas: number): void {
    const left = this.#leftAt(rule, at);
    let spent = used - left;
    if (left === 0 && this.#at > 0) {
      // Others may have spent what has since come back. Suppose one call each, as far as the limit had room.
      const room = ((at - this.#at) * rule.limit) / rule.windowMs - this.#used;
      spent += Math.max(0, Math.min(room, (replicas - 1) * cost));
    }
    this.#own += cost;
    this.#fleet = Math.max(this.#fleet + spent, 0);
    if (this.#fleet > 2 * rule.capacity) {
      this.#own /= 2;
      this.#fleet /= 2;
    }
    this.#at = at;
    this.#used = used;
    this.#resetMs = resetMs;
    this.#firstReturnMs = detailMs > waitMs ? detailMs : waitMs;
  }

  noteSettled({ change, at, resetMs }: Correction): void {
    if (at + resetMs <= this.#at) return;
    this.#used = Math.max(0, this.#used + change);
    this.#own = Math.max(0, this.#own + change);
    this.#fleet = Math.max(0, this.#fleet + change);
  }

  /** How many units the fleet is taken to spend for each one that this replica admits: from 1 to `replicas`. */
  weight(replicas: number): number {
    return this.#own > 0 ? Math.min(Math.max(this.#fleet / this.#own, 1), replicas) : replicas;
  }

  /** Rounds so that the errors of many calls do not add up. */
  round(units: number): number {
    const whole = Math.floor(units + this.#remainder);
    this.#remainder += units - whole;
    return whole;
  }

  /** Charges, oldest first, that bring an empty meter to this usage. */
  charges(rule: ResolvedRule): { at: number; cost: number }[] {
    const [at, used, resetMs] = [this.#at, this.#used, this.#resetMs];
    if (used === 0) return [];
    if (rule.calendar) return [{ at, cost: used }];
    const newestAt = Math.min(at + resetMs - rule.windowMs, at);
    if (rule.algorithm === 'fixed-window') return [{ at: newestAt, cost: used }];
    if (rule.algorithm === 'token-bucket') {
      const tokenMs = rule.windowMs / Math.max(rule.limit, 1);
      const refilledMs = Math.min(Math.max(used * tokenMs - resetMs, 0), tokenMs);
      return [{ at: at - Math.floor(refilledMs), cost: used }];
    }
    const spanMs = Math.max(0, resetMs - this.#firstReturnMs);
    const count = Math.min(used, LOG_ENTRIES);
    return Array.from({ length: count }, (_, index) => ({
      at: newestAt - Math.floor((spanMs * (count - 1 - index)) / Math.max(1, count - 1)),
      cost: Math.floor((used * (index + 1)) / count) - Math.floor((used * index) / count),
    }));
  }

  /** How much of the usage still counts at a later time. */
  #leftAt(rule: ResolvedRule, now: number): number {
    const elapsedMs = now - this.#at;
    if (elapsedMs >= this.#resetMs) return 0;
    if (rule.algorithm === 'token-bucket') return Math.max(0, this.#used - (elapsedMs * rule.limit) / rule.windowMs);
    if (rule.algorithm !== 'sliding-log' || elapsedMs < this.#firstReturnMs) return this.#used;
    return ((this.#used - 1) * (this.#resetMs - elapsedMs)) / (this.#resetMs - this.#firstReturnMs);
  }
}

/** What is known of a subject, or of one member. */
export class KnownSubject {
  /** By the rule's index. A subject has the shared rules, and a member those that are `perMember`. */
  readonly rules: (KnownUsage | undefined)[];
  lockedUntil = 0;
  /** When the last reply was decided, and `LastKnown.changesHeard` when its call was made. */
  at = 0;
  changesHeard = 0;
  /** The local meters have not been set from the last reply. */
  isNew = true;

  constructor(ruleCount: number) {
    this.rules = new Array(ruleCount);
  }
}

/** A reset, or a change to a ban or override, that this replica has heard of. */
interface Change {
  /** Counts the changes heard, this one included. */
  readonly serial: number;
  /** In Redis time. `Infinity` if the message did not say. */
  readonly at: number;
}

/**
 * Replies and messages come on different connections, so either may pass the other. A reply is known to be the newer
 * if its call was made after the change was heard, or Redis decided it in a later millisecond.
 */
function predates(changesHeard: number, at: number, change: Change | undefined): boolean {
  return change !== undefined && changesHeard < change.serial && at <= change.at;
}

/** The usage, lockouts, bans and overrides of every limiter's subjects, the least recently used going first. */
export class LastKnown {
  #changesHeard = 0;
  readonly #subjects = new LRUCache<string, KnownSubject>({ maxSize: MAX_SUBJECTS, sizeCalculation });
  /** Apart from the usage, so that a flood of subjects cannot push a ban out. `at` is when a reply showed it. */
  readonly #controls = bounded<{ control: Control; at: number }>();
  /** The last change to each subject's ban or override, and the last reset of each subject or member. */
  readonly #controlChanges = bounded<Change>();
  readonly #resets = bounded<Change>();

  /** How many resets, bans and overrides this replica has heard of. */
  get changesHeard(): number {
    return this.#changesHeard;
  }

  /** Takes a reply. `changesHeard` is as it was when the call was made. */
  note(request: TakeRequest, result: TakeResult, changesHeard: number, replicas: number): void {
    const { baseKey, member, costs } = request;
    const { status, control, at, rules, blockedMs } = result;
    if (control || this.#controls.size > 0) this.noteControl(baseKey, control, changesHeard, at);

    const subject = this.#update(baseKey, result, changesHeard);
    const caller = member === undefined ? subject : this.#update(ownerKey(baseKey, member), result, changesHeard);
    const isCharged = status === 'allowed' && !request.peek;
    for (let index = 0; index < rules.length; index++) {
      const ofRule = rules[index] as RuleResult;
      const known = (ofRule.rule.perMember ? caller : subject).rules;
      known[index] ??= new KnownUsage();
      known[index]?.note(ofRule, isCharged ? costAt(costs, index) : 0, at, replicas);
    }

    if (status === 'banned') return;
    if (blockedMs === 0) subject.lockedUntil = caller.lockedUntil = 0;
    // A reply does not say whose lockout it is. One that has just begun is the subject's if a shared rule refused.
    else if (status === 'limited' && rules.some(({ rule, waitMs }) => !rule.perMember && waitMs > 0)) {
      subject.lockedUntil = at + blockedMs;
    } else caller.lockedUntil = at + blockedMs;
  }

  noteSettled(request: TakeRequest, corrections: readonly Correction[]): void {
    for (const [index, correction] of corrections.entries()) this.usage(request, index)?.noteSettled(correction);
  }

  /** Takes what a reply showed of a subject's ban and override. */
  noteControl(baseKey: string, control: Control | undefined, changesHeard: number, at: number): void {
    if (!predates(changesHeard, at, this.#controlChanges.peek(baseKey))) this.#setControl(baseKey, control, at);
  }

  hearControl(baseKey: string, control: Control, at = Infinity): void {
    this.#controlChanges.set(baseKey, { serial: ++this.#changesHeard, at });
    if (at >= (this.#controls.peek(baseKey)?.at ?? 0)) this.#setControl(baseKey, control, 0);
  }

  /** The local meters are cleared at the same time, so what was known since the reset is new to them again. */
  hearReset(baseKey: string, member: string | undefined, at = Infinity): void {
    const key = ownerKey(baseKey, member);
    this.#resets.set(key, { serial: ++this.#changesHeard, at });
    const known = this.#subjects.peek(key);
    if (known && at >= known.at) this.#subjects.delete(key);
    else if (known) known.isNew = true;
  }

  control(baseKey: string): Control | undefined {
    return this.#controls.get(baseKey)?.control;
  }

  /** The base keys that have a ban or an override. */
  controlledKeys(): string[] {
    return [...this.#controls.keys()];
  }

  usage({ ruleSet, baseKey, member }: TakeRequest, index: number): KnownUsage | undefined {
    return this.#subjects.get(ownerKey(baseKey, ruleSet.rules[index]?.perMember ? member : undefined))?.rules[index];
  }

  /** Gives what is known of a subject or member once for each reply, and not if it has been reset since. */
  takeNew(baseKey: string, member: string | undefined): KnownSubject | undefined {
    const key = ownerKey(baseKey, member);
    const known = this.#subjects.get(key);
    if (!known?.isNew) return undefined;
    known.isNew = false;
    const wasReset = (owner: string): boolean => predates(known.changesHeard, known.at, this.#resets.get(owner));
    return wasReset(baseKey) || wasReset(key) ? undefined : known;
  }

  #update(key: string, { at, rules }: TakeResult, changesHeard: number): KnownSubject {
    let known = this.#subjects.get(key);
    if (known === undefined) {
      known = new KnownSubject(rules.length);
      this.#subjects.set(key, known);
    }
    known.at = at;
    known.changesHeard = changesHeard;
    known.isNew = true;
    return known;
  }

  #setControl(baseKey: string, control: Control | undefined, at: number): void {
    if (control?.ban || control?.override) this.#controls.set(baseKey, { control, at });
    else this.#controls.delete(baseKey);
  }
}

function bounded<Value extends object>(): LRUCache<string, Value> {
  return new LRUCache<string, Value>({ maxSize: MAX_MARKED_SUBJECTS, sizeCalculation });
}
