// What this replica has admitted or refunded without Redis, kept until Redis has been told.
//
// Each subject or member has an account of late charges. An account is paid when Redis comes back, or just before the
// subject's next call if that is sooner. A charge that would have stopped counting by then is dropped.
import { setTimeout } from '../core/timers.js';
import type { Connected } from '../fleet/runtime.js';
import { RedisFailure } from '../redis/call.js';
import { type Correction, type Costs, costAt, type RuleResult, type TakeRequest, type TakeResult } from './request.js';
import { ownerKey, type ResolvedRule } from './rules.js';
import * as script from './script.js';
import { emitCrossings } from './threshold.js';

/** A subject, or one member, has an account. A very long name counts as several. */
const MAX_ACCOUNTS = 100_000;
/** While there is no room, accounts that owe nothing any more are looked for this often. */
const SWEEP_MS = 1000;
const MAX_REFUNDS = 20_000;
/** Charges in flight. A backlog takes turns with live calls, and never puts more than this ahead of one. */
const PAGE_SIZE = 32;
/** Calls to a sliding log are summed within each such part of its window, and count until the last of them ends. */
const LOG_PARTS = 16;
/** A charge that Redis turns down while it is up, as when a slot is moving, is tried this often and this far apart. */
const MAX_TRIES = 20;
const RETRY_MS = 100;

/** Units of one rule that stop counting at about the same time. */
export interface LateCharge extends script.LateChargeArgs {
  /** The rule's `usageName`. Its `index` is found again when the charge is sent, since the rules may be redeclared. */
  readonly usageName: string;
  index: number;
  amount: number;
  endsAt: number;
  reserved: boolean;
  /** Of a bucket: this replica's part of the refill, which makes the charge smaller as time passes. */
  refillPerMs: number;
  /** Set once it has been sent: where Redis put it, or nothing if Redis dropped it or may not have run it. */
  charged?: Promise<script.Charged | undefined> | undefined;
}

interface Account {
  /** The limiter's. */
  readonly name: string;
  /** The latest, for its keys and limits. */
  request: TakeRequest;
  charges: LateCharge[];
  tries: number;
}

interface Refund {
  readonly request: TakeRequest;
  readonly corrections: Correction[];
}

/** The result of a take or settle that was decided without Redis. */
export interface LocalResult extends TakeResult {
  /** For each rule that it charged: how many units the local meter counted for each one admitted. */
  readonly weights: readonly number[];
}

const sizeOf = (key: string): number => 1 + (key.length >> 8);

/** Units that stop counting within the same part of time are one charge. A bucket has only one charge. */
function partMsOf({ algorithm, windowMs }: ResolvedRule): number {
  if (algorithm === 'token-bucket') return Infinity;
  return algorithm === 'sliding-log' ? windowMs / LOG_PARTS : 1;
}

/** How much of a charge still counts. */
function outstanding({ amount, endsAt, refillPerMs }: LateCharge, now: number): number {
  return now < endsAt ? Math.min(amount, Math.ceil((endsAt - now) * refillPerMs)) : 0;
}

/** Adds to the rule's charge that stops counting at about the same time as these units, or to a new one. */
function addCharge(account: Account, { rules, weights, at }: LocalResult, index: number, amount: number): LateCharge {
  const { ruleSet, maxDelayMs } = account.request;
  const { rule, resetMs } = rules[index] as RuleResult;
  const { limit, windowMs } = rule;
  const partMs = partMsOf(rule);
  const endsAt = at + resetMs;
  const usageName = ruleSet.usageName(index);
  const part = Math.floor(endsAt / partMs);
  let charge = account.charges.findLast(
    (each) => each.usageName === usageName && Math.floor(each.endsAt / partMs) === part,
  );
  if (charge === undefined) {
    charge = { usageName, index, amount: 0, endsAt, windowMs, reserved: false, refillPerMs: Infinity };
    account.charges = [...account.charges.filter((each) => each.endsAt > at), charge];
  }
  charge.amount = outstanding(charge, at) + amount;
  charge.endsAt = Math.max(charge.endsAt, endsAt);
  charge.reserved ||= maxDelayMs !== undefined;
  if (rule.algorithm === 'token-bucket') {
    // Earlier calls may have weighed less than this one. None of what is owed now may count as refilled already.
    charge.refillPerMs = Math.max(limit / windowMs / (weights[index] as number), charge.amount / resetMs);
  }
  return charge;
}

/** A charge is sent again only if it cannot have run, so nothing is charged twice. */
export class LateCharges {
  readonly #accounts = new Map<string, Account>();
  #size = 0;
  #sweptAt = -Infinity;
  readonly #refunds = new Set<Refund>();
  #paying: Promise<void> | undefined;
  #isScheduled = false;
  readonly #inFlight = new Set<Promise<void>>();

  constructor(private readonly client: Connected) {
    client.store.on('up', () => void this.payAll());
  }

  /** Notes that Redis is to be charged `costs`, which the local meters have counted. Gives each rule's charge. */
  add(name: string, request: TakeRequest, result: LocalResult, costs: Costs): (LateCharge | undefined)[] {
    if (!this.client.store.isDown(request.baseKey)) this.#paySoon();
    return result.rules.map(({ rule }, index) => {
      const amount = costAt(costs, index);
      if (amount <= 0) return undefined;
      const key = ownerKey(request.baseKey, rule.perMember ? request.member : undefined);
      const account = this.#accounts.get(key) ?? this.#open(key, name, request);
      account.request = request;
      return addCharge(account, result, index, amount);
    });
  }

  /** Takes back part of a charge, from Redis if it has been charged. Never rejects. */
  async refund(request: TakeRequest, charge: LateCharge, amount: number): Promise<void> {
    const charged = charge.charged && (await charge.charged);
    const amountBefore = charge.amount;
    charge.amount = Math.max(0, amountBefore - amount);
    if (charged === undefined) return;
    // Units that Redis had no room for are taken back first, or the refund would come off other calls' usage.
    const { amount: amountCharged, ...place } = charged;
    const refunded = Math.min(amountBefore, amountCharged) - charge.amount;
    if (refunded <= 0) return;
    const corrections = request.ruleSet.rules.map((_, index): Correction => {
      const change = request.ruleSet.usageName(index) === charge.usageName ? -refunded : 0;
      return { ...place, change, replacedId: undefined };
    });
    await this.#sendRefund({ request, corrections });
  }

  /** Keeps the refunds among corrections that Redis has not run. Redis drops one whose charge no longer counts. */
  refundLater(request: TakeRequest, all: readonly Correction[]): void {
    const corrections = all.map((each) => ({ ...each, change: Math.min(each.change, 0) }));
    if (corrections.every(({ change }) => change === 0) || this.#refunds.size >= MAX_REFUNDS) return;
    if (this.client.store.isDown(request.baseKey)) this.#refunds.add({ request, corrections });
  }

  /** A reset forgives what is owed: by one member, or by the subject and all its members. */
  forgive(baseKey: string, member: string | undefined, hasMembers: boolean): void {
    this.#remove(ownerKey(baseKey, member));
    if (member !== undefined || !hasMembers) return;
    for (const [key, { request }] of this.#accounts) if (request.baseKey === baseKey) this.#remove(key);
  }

  /** Sends a subject's late charges ahead of its next call, so that Redis decides that call on the whole count. */
  payFor({ baseKey, member }: TakeRequest): Promise<unknown> | undefined {
    if (this.#size === 0) return undefined;
    const keys = [...new Set([baseKey, ownerKey(baseKey, member)])].filter((key) => this.#isPayable(key));
    if (keys.length === 0) return undefined;
    const paid = Promise.all(keys.map((key) => this.#pay(key)));
    this.client.store.flush();
    return paid;
  }

  /** Resolves once Redis has all that it can take now. Never rejects. */
  payAll(): Promise<void> {
    // A pass that is under way may have gone by keys whose node was still down.
    const paying = this.#paying ? this.#paying.then(() => this.#payInPages()) : this.#payInPages();
    this.#paying = paying;
    return paying.then(() => {
      if (this.#paying === paying) this.#paying = undefined;
    });
  }

  /** For charges made while Redis is up, which no recovery would send. */
  #paySoon(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setTimeout(() => {
      this.#isScheduled = false;
      void this.payAll();
    }, RETRY_MS).unref();
  }

  async #payInPages(): Promise<void> {
    for (const key of [...this.#accounts.keys()]) {
      if (this.#isPayable(key)) void this.#pay(key);
      if (this.#inFlight.size >= PAGE_SIZE) await Promise.all(this.#inFlight);
    }
    for (const refund of [...this.#refunds]) {
      if (!this.client.store.isDown(refund.request.baseKey)) void this.#sendRefund(refund);
      if (this.#inFlight.size >= PAGE_SIZE) await Promise.all(this.#inFlight);
    }
    await Promise.all(this.#inFlight);
  }

  #isPayable(key: string): boolean {
    return this.#accounts.has(key) && !this.client.store.isDown(key);
  }

  #pay(key: string): Promise<void> {
    const { runtime, store } = this.client;
    const account = this.#remove(key) as Account;
    const now = runtime.now();
    const { ruleSet } = account.request;
    for (const charge of account.charges) {
      charge.amount = outstanding(charge, now);
      charge.index = ruleSet.rules.findIndex((_, index) => ruleSet.usageName(index) === charge.usageName);
    }
    const charges = account.charges.filter(({ amount, index }) => amount > 0 && index >= 0);
    if (charges.length === 0) return Promise.resolve();

    const reply = script.chargeLate(store, account.request, charges, now).catch((error) => {
      if (error instanceof RedisFailure) error.ifNotRun(() => this.#putBack(key, { ...account, charges }));
      return undefined;
    });
    for (const [index, charge] of charges.entries()) charge.charged = reply.then((paid) => paid?.charged[index]);
    return this.#track(
      reply.then((paid) => emitCrossings(runtime.events, account.name, account.request, paid?.crossings)),
    );
  }

  #sendRefund(refund: Refund): Promise<void> {
    const { runtime, store } = this.client;
    const { request, corrections } = refund;
    this.#refunds.delete(refund);
    const reply = script.settle(store, request, corrections, runtime.now()).catch((error) => {
      if (error instanceof RedisFailure) error.ifNotRun(() => this.refundLater(request, corrections));
    });
    return this.#track(reply);
  }

  #track(reply: Promise<unknown>): Promise<void> {
    const answered: Promise<void> = reply.then(() => void this.#inFlight.delete(answered));
    this.#inFlight.add(answered);
    return answered;
  }

  #putBack(key: string, { name, request, charges, tries }: Account): void {
    const isUp = !this.client.store.isDown(key);
    if (isUp && tries >= MAX_TRIES) return;
    const account = this.#accounts.get(key) ?? this.#open(key, name, request);
    for (const charge of charges) charge.charged = undefined;
    account.charges = [...charges, ...account.charges];
    account.tries = tries + Number(isUp);
    if (isUp) this.#paySoon();
  }

  /** If there is no room, the account that it gives is not kept, and so is never paid. */
  #open(key: string, name: string, request: TakeRequest): Account {
    const account = { name, request, charges: [], tries: 0 };
    if (this.#size >= MAX_ACCOUNTS) this.#sweep();
    if (this.#size >= MAX_ACCOUNTS) {
      const message = `More than ${MAX_ACCOUNTS} subjects were admitted in this outage. The others will not be charged`;
      this.client.runtime.events.warn('CHARGES_DROPPED', message);
    } else {
      this.#accounts.set(key, account);
      this.#size += sizeOf(key);
    }
    return account;
  }

  #sweep(): void {
    const now = this.client.runtime.now();
    if (Math.abs(now - this.#sweptAt) < SWEEP_MS) return;
    this.#sweptAt = now;
    for (const [key, { charges }] of this.#accounts) {
      if (charges.every(({ endsAt }) => endsAt <= now)) this.#remove(key);
    }
  }

  #remove(key: string): Account | undefined {
    const account = this.#accounts.get(key);
    if (this.#accounts.delete(key)) this.#size -= sizeOf(key);
    return account;
  }
}
