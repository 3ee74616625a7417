// What Redis last told this replica about each subject, so that an outage can start from there.
import { LRUCache } from 'lru-cache';
import { MAX_MARKED_SUBJECTS } from '../../fleet/marks.js';
import type { LimiterPolicy } from '../options.js';
import {
  type Correction,
  costAt,
  type Lockout,
  type RuleResult,
  type TakeRequest,
  type TakeResult,
} from '../request.js';
import type { Control } from '../rules.js';
import { ownerKey, type ResolvedRule } from '../rules.js';
import { type KnownUsage, UsageTable, usageKey } from './usage-table.js';

/** As in lua/limiter/charge-id.lua. */
const FIRST_RESERVED_ID = 4_100_000_000;

/** Subjects whose only control is an assigned plan. They are kept apart, so that they cannot push bans out. */
const MAX_ASSIGNMENTS = 100_000;

/** When Redis decided a call, and how many changes this replica had heard of when it made the call. */
type Moment = Pick<KnownUsage, 'at' | 'changesHeard'>;

/** A reset, or a change to a ban or override, that this replica has heard of. */
interface HeardChange {
  /** Counts the changes heard, this one included. */
  readonly serial: number;
  /** In Redis time. `Infinity` if the message did not say. */
  readonly at: number;
}

/**
 * Replies and messages come on different connections, so either may pass the other. A reply is known to be the newer
 * if its call was made after the change was heard, or Redis decided it in a later millisecond.
 */
function predates({ changesHeard, at }: Moment, change: HeardChange | undefined): boolean {
  return change !== undefined && changesHeard < change.serial && at <= change.at;
}

/** The least recently used go first. A very long subject counts as several. */
function bounded<Value extends object>(maxSize = MAX_MARKED_SUBJECTS): LRUCache<string, Value> {
  return new LRUCache({ maxSize, sizeCalculation: (_, key) => 1 + (key.length >> 8) });
}

/** The usage, lockouts, bans, overrides and assignments of every limiter's subjects. Each has its own bound. */
export class LastKnown {
  #changesHeard = 0;
  /** Made by the first reply, so that a client without limiters does not pay for it. */
  #usage: UsageTable | undefined;
  readonly #lockouts = bounded<Moment & Lockout>();
  /** `at` is when a reply showed it. */
  readonly #controls = bounded<{ control: Control; at: number }>();
  readonly #assignments = bounded<{ control: Control; at: number }>(MAX_ASSIGNMENTS);
  /** The last change to each subject's ban or override, and the last reset of each subject or member. */
  readonly #controlChanges = bounded<HeardChange>();
  readonly #resets = bounded<HeardChange>();

  /** How many resets, bans and overrides this replica has heard of. */
  get changesHeard(): number {
    return this.#changesHeard;
  }

  /** Takes a reply. `changesHeard` is as it was when the call was made. */
  note(policy: LimiterPolicy, request: TakeRequest, result: TakeResult, changesHeard: number): void {
    const { status, control, at, rules, lockouts } = result;
    const mayHaveControl = this.#controls.size > 0 || (request.ruleSet.plans.size > 0 && this.#assignments.size > 0);
    if (control || mayHaveControl) this.noteControl(request.baseKey, control, { at, changesHeard });
    if (lockouts) {
      const { baseKey, member } = request;
      this.#noteLockout(baseKey, lockouts.subject, { at, changesHeard });
      if (member !== undefined) this.#noteLockout(ownerKey(baseKey, member), lockouts.member, { at, changesHeard });
    }
    this.#usage ??= new UsageTable();
    const isCharged = status === 'allowed' && !request.peek;
    for (let index = 0; index < rules.length; index++) {
      const key = keyOf(policy, request, index);
      const cost = isCharged ? costAt(request.costs, index) : 0;
      const usage = usageAfter(this.#usage.get(key), rules[index] as RuleResult, cost, at, policy.replicas);
      usage.changesHeard = changesHeard;
      this.#usage.set(key, usage);
    }
  }

  noteSettled(policy: LimiterPolicy, request: TakeRequest, corrections: readonly Correction[]): void {
    for (const [index, { change, at, resetMs }] of corrections.entries()) {
      this.#update(keyOf(policy, request, index), (usage) => {
        if (at + resetMs <= usage.at) return;
        for (const field of ['used', 'own', 'fleet'] as const) usage[field] = Math.max(0, usage[field] + change);
      });
    }
  }

  /** A refund has taken back the last lockout of a subject or member. */
  noteLifted(baseKey: string, member: string | undefined, now: number): void {
    const owner = ownerKey(baseKey, member);
    const last = this.#lockouts.peek(owner);
    if (last) this.#noteLockout(owner, { until: Math.min(last.until, now), count: last.count - 1 }, last);
  }

  /** Takes what a reply showed of a subject's control key. */
  noteControl(baseKey: string, control: Control | undefined, reply: Moment): void {
    if (!predates(reply, this.#controlChanges.peek(baseKey))) this.#setControl(baseKey, control, reply.at);
  }

  hearControl(baseKey: string, control: Control, at = Infinity): void {
    this.#controlChanges.set(baseKey, { serial: ++this.#changesHeard, at });
    const known = this.#controls.peek(baseKey) ?? this.#assignments.peek(baseKey);
    if (at >= (known?.at ?? 0)) this.#setControl(baseKey, control, 0);
  }

  /** The local meters are cleared at the same time, so usage from after the reset is new to them again. */
  hearReset(policy: LimiterPolicy, subject: string, member: string | undefined, at = Infinity): void {
    const owner = ownerKey(policy.keyOf(subject), member);
    this.#resets.set(owner, { serial: ++this.#changesHeard, at });
    if (at >= (this.#lockouts.peek(owner)?.at ?? 0)) this.#lockouts.delete(owner);
    for (const index of policy.settings.ruleSet.rules.keys()) {
      const key = usageKey(policy.name, subject, member, policy.settings.ruleSet.usageName(index));
      const usage = this.#usage?.get(key);
      if (usage && usage.at > at) this.#usage?.set(key, { ...usage, isNew: true });
      else this.#usage?.delete(key);
    }
  }

  control(baseKey: string): Control | undefined {
    return (this.#controls.get(baseKey) ?? this.#assignments.get(baseKey))?.control;
  }

  /** The base keys that have a ban or an override. */
  controlledKeys(): string[] {
    return [...this.#controls.keys()];
  }

  lockout(baseKey: string, member: string | undefined): Lockout | undefined {
    const lockout = this.#lockouts.get(ownerKey(baseKey, member));
    return lockout && !this.#wasResetAfter(lockout, baseKey, member) ? lockout : undefined;
  }

  /** The usage to set a rule's local meter to. It is given once for each reply. */
  newUsage(policy: LimiterPolicy, request: TakeRequest, rule: ResolvedRule, index: number): KnownUsage | undefined {
    const key = keyOf(policy, request, index);
    const usage = this.#usage?.get(key);
    if (!usage?.isNew) return undefined;
    this.#usage?.set(key, { ...usage, isNew: false });
    if (this.#wasResetAfter(usage, request.baseKey, rule.perMember ? request.member : undefined)) return undefined;
    return usage;
  }

  /** How many units the fleet is taken to spend for each one that this replica admits: from 1 to the replicas. */
  weight(policy: LimiterPolicy, request: TakeRequest, index: number): number {
    const usage = this.#usage?.get(keyOf(policy, request, index));
    return usage?.own ? Math.min(Math.max(usage.fleet / usage.own, 1), policy.replicas) : policy.replicas;
  }

  /** Rounds a weighted cost, so that the errors of many calls do not add up. */
  round(policy: LimiterPolicy, request: TakeRequest, index: number, units: number): number {
    if (Number.isInteger(units)) return units;
    let whole = Math.round(units);
    this.#update(keyOf(policy, request, index), (usage) => {
      whole = Math.floor(units + usage.remainder);
      usage.remainder += units - whole;
    });
    return whole;
  }

  #update(key: number, change: (usage: KnownUsage) => void): void {
    const usage = this.#usage?.get(key);
    if (usage === undefined) return;
    change(usage);
    this.#usage?.set(key, usage);
  }

  #wasResetAfter(reply: Moment, baseKey: string, member: string | undefined): boolean {
    return [baseKey, ownerKey(baseKey, member)].some((owner) => predates(reply, this.#resets.get(owner)));
  }

  #noteLockout(owner: string, { until, count }: Lockout, { at, changesHeard }: Moment): void {
    if (count > 0) this.#lockouts.set(owner, { until, count, at, changesHeard });
    else if (this.#lockouts.size > 0) this.#lockouts.delete(owner);
  }

  #setControl(baseKey: string, control: Control | undefined, at: number): void {
    const isRestricted = control?.ban || control?.override;
    if (isRestricted) this.#controls.set(baseKey, { control, at });
    else this.#controls.delete(baseKey);
    if (control?.assignment && !isRestricted) this.#setAssignment(baseKey, control.assignment, at);
    else this.#assignments.delete(baseKey);
  }

  /** Every take of an assigned subject comes here, and nearly all find it unchanged. Who set it, and why, is not kept. */
  #setAssignment(baseKey: string, { plan, expiresAt }: NonNullable<Control['assignment']>, at: number): void {
    const known = this.#assignments.get(baseKey);
    if (known?.control.assignment?.plan === plan && known.control.assignment.expiresAt === expiresAt) known.at = at;
    else this.#assignments.set(baseKey, { control: { assignment: { plan, expiresAt, at } }, at });
  }
}

function keyOf({ name }: LimiterPolicy, { ruleSet, subject, member }: TakeRequest, index: number): number {
  return usageKey(name, subject, ruleSet.rules[index]?.perMember ? member : undefined, ruleSet.usageName(index));
}

/**
 * What is known after a reply. `cost` is what its call was charged. The rise in usage since the last reply is what the
 * whole fleet has spent meanwhile, and comparing that with this replica's own costs gives its share.
 */
function usageAfter(
  last: KnownUsage | undefined,
  { rule, used, resetMs, chargeId, detailMs = 0, waitMs }: RuleResult,
  cost: number,
  at: number,
  replicas: number,
): KnownUsage {
  let own = cost;
  let fleet = used;
  if (last !== undefined) {
    const left = usageLeft(last, rule, at);
    // If most of it has gone, Redis has lost it or it was reset.
    let spent = used < left / 2 ? used : used - left;
    if (left === 0) {
      // Others may have spent what has since come back. Suppose one call each, as far as the limit had room.
      const room = ((at - last.at) * rule.limit) / rule.windowMs - last.used;
      spent += Math.max(0, Math.min(room, (replicas - 1) * cost));
    }
    // Older spending counts for less, so that the share follows demand.
    const scale = last.fleet > 2 * rule.capacity ? 0.5 : 1;
    own = last.own * scale + cost;
    fleet = Math.max(0, last.fleet * scale + spent);
  }
  let firstReturnMs = Math.max(detailMs, waitMs);
  if (rule.algorithm === 'token-bucket') {
    const isReserved = chargeId >= FIRST_RESERVED_ID && rule.limit > 0;
    firstReturnMs = isReserved ? resetMs - (rule.capacity * rule.windowMs) / rule.limit : 0;
  }
  return { at, used, resetMs, firstReturnMs, own, fleet, changesHeard: 0, isNew: true, remainder: 0 };
}

/** How much of the usage still counts at a later time. */
function usageLeft({ at, used, resetMs, firstReturnMs }: KnownUsage, rule: ResolvedRule, now: number): number {
  const elapsedMs = now - at;
  if (elapsedMs >= resetMs) return 0;
  if (rule.algorithm === 'token-bucket') return Math.max(0, used - (elapsedMs * rule.limit) / rule.windowMs);
  if (rule.algorithm !== 'sliding-log' || elapsedMs < firstReturnMs) return used;
  return ((used - 1) * (resetMs - elapsedMs)) / (resetMs - firstReturnMs);
}
