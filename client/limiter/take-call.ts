// The arguments and replies of the two scripts that take. script.ts has the others.
import { type Call, type PackedCall, RedisFailure, type Script, type Values } from '../redis/call.js';
import { int16, int32, int48, utf8 } from '../redis/script-command.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import { costAt, type RuleResult, type TakeRequest, type TakeResult, type TakeStatus } from './request.js';
import type { Control, ResolvedRule, RuleSet } from './rules.js';
import { parseControl, refillMs, rulesInForce } from './rules.js';
import { parseCrossings } from './threshold.js';

/** As lua/limiter/take-one.lua numbers them. */
const STATUSES: readonly TakeStatus[] = ['allowed', 'limited', 'too-costly', 'locked', 'banned'];

const hasDetail = (rule: ResolvedRule): boolean => rule.algorithm === 'sliding-log' || rule.calendar !== undefined;
const valuesFor = (rule: ResolvedRule): number => (hasDetail(rule) ? 4 : 3);

const LOCKOUT_VALUES = 4;

function lockoutsOf(values: Values): TakeResult['lockouts'] {
  const [until, count, memberUntil, memberCount] = values as [number, number, number, number];
  return { subject: { until, count }, member: { until: memberUntil, count: memberCount } };
}

/**
 * Sends a take, peek or reservation. `clock` gives this replica's idea of Redis's time, which only calendar rules need.
 * It takes callbacks, because a second promise for each take would slow it.
 * All of a limiter's takes under the same settings go through the same script, so that they stay in order.
 */
export function sendTake(
  store: Store,
  request: TakeRequest,
  clock: { now(): number },
  onResult: (result: TakeResult) => void,
  onError: (error: Error) => void,
): void {
  const { ruleSet } = request;
  const periods = ruleSet.hasCalendar ? ruleSet.periodsAround(clock.now()) : '';
  store.submit(new (ruleSet.isPlain ? PlainTakeCall : TakeCall)(store, request, periods, onResult, onError));
}

/** `args` in JSON, with what `RuleSet.periodsAround` gave. */
export function withPeriods(args: object, periods: string): string {
  return JSON.stringify(periods === '' ? args : { ...args, periods: JSON.parse(periods) });
}

export const clockJumps = (): RedisFailure =>
  new RedisFailure("Redis's clock keeps jumping by more than a period", false);

function argumentsOf({ ruleSet, costs, peek, member, maxDelayMs, maxWaitMs }: TakeRequest): object {
  return { costs: ruleSet.rules.map((_, index) => costAt(costs, index)), peek, member, maxDelayMs, maxWaitMs };
}

const hasOnlyCosts = ({ peek, member, maxDelayMs, maxWaitMs }: TakeRequest): boolean =>
  !peek && member === undefined && maxDelayMs === undefined && maxWaitMs === undefined;

/** A call on its way through take.lua. */
class TakeCall implements Call {
  readonly keys: readonly string[];
  readonly spec: string;
  protected isSecondTry = false;

  constructor(
    private readonly store: Store,
    protected readonly request: TakeRequest,
    protected periods: string,
    protected readonly onResult: (result: TakeResult) => void,
    readonly reject: (error: Error) => void,
  ) {
    this.keys = request.ruleSet.keys(request.baseKey, request.member);
    this.spec = request.ruleSet.spec;
  }

  get script(): Script {
    return scripts.limiterTake;
  }

  encode(): string | number {
    const { request, periods } = this;
    if (typeof request.costs === 'number' && hasOnlyCosts(request) && periods === '') return request.costs;
    return withPeriods(argumentsOf(request), periods);
  }

  /** Redis's clock picks among the periods that are sent. If none fits, the script only says what the time is. */
  #tryAgain(redisNow: number): void {
    if (this.isSecondTry) throw clockJumps();
    this.isSecondTry = true;
    this.periods = this.request.ruleSet.periodsAround(redisNow);
    this.store.submit(this);
  }

  resolve(reply: Values, at: number): void {
    if (this.periods !== '' && reply[0] === undefined) {
      this.#tryAgain(at);
      return;
    }
    const { ruleSet } = this.request;
    const { blockMs, warns } = ruleSet;
    // The reply ends with the parts that only some limiters have.
    const length = reply.length - (blockMs > 0 ? LOCKOUT_VALUES : 0) - (warns ? 1 : 0);
    const values = length === reply.length ? reply : reply.slice(0, length);
    let tail = 0;
    for (const rule of ruleSet.rules) tail += valuesFor(rule);
    // A take that is allowed at once, for a subject with no control key, has nothing after its rules.
    const isShort = values.length === tail;
    const control = isShort || !values[tail + 2] ? undefined : parseControl(`${values[tail + 2]}`);
    let next = 0;
    const rules = rulesInForce(ruleSet, control, at).map((rule, index) => ({
      rule,
      used: values[next++] as number,
      resetMs: values[next++] as number,
      chargeId: values[next++] as number,
      detailMs: hasDetail(rule) ? (values[next++] as number) : undefined,
      waitMs: isShort ? 0 : (values[tail + 3 + index] as number),
    }));
    const status = isShort ? 'allowed' : (STATUSES[values[tail] as number] as TakeStatus);
    const afterWaits = tail + 3 + rules.length;
    const isReserved = values.length > afterWaits;
    const replacedIds = isReserved ? (values.slice(afterWaits, -rules.length) as number[]) : undefined;
    const paddings = isReserved ? (values.slice(-rules.length) as number[]) : undefined;
    this.onResult({
      status,
      at,
      rules,
      blockedMs: isShort ? 0 : (values[tail + 1] as number),
      lockouts: blockMs > 0 ? lockoutsOf(reply.slice(length)) : undefined,
      crossings: warns ? parseCrossings(reply.at(-1)) : undefined,
      control,
      replacedIds,
      paddings,
    });
  }
}

/** As in lua/limiter/take-plain.lua. */
const NO_BURST = -1;
const REFUSED = 0;
const BUCKET_BYTES = 28;
const WINDOW_BYTES = 18;
const CALENDAR_BYTES = 26;
/** As in lua/limiter/plans.lua: starts the head that an assigned subject's answer has. */
const ASSIGNED = -2;
const HEAD_BYTES = 11;

/** The parts of a run that follow from its rules alone. */
const packedRules = new WeakMap<RuleSet, { rulesAndNote: string; plansAndNames: string }>();

function packRule({ algorithm, calendar, aligned, limit, windowMs, burst = NO_BURST }: ResolvedRule): string {
  const limits = int48(limit) + int48(windowMs);
  if (algorithm === 'token-bucket') return `b${limits}${int32(burst)}`;
  if (calendar) return `q${limits}${int32(NO_BURST)}`;
  return `${aligned ? 'a' : 'w'}${limits}${int32(NO_BURST)}`;
}

function packRules(ruleSet: RuleSet): { rulesAndNote: string; plansAndNames: string } {
  const { rules, ruleNames, plansText } = ruleSet;
  const bytes = rules.map(packRule).join('');
  const names = ruleNames.join() === 'default' ? '' : utf8(JSON.stringify(ruleNames));
  const parts = {
    rulesAndNote: `${int16(bytes.length)}${bytes}${rules[0]?.note ?? ''}\0`,
    plansAndNames: `${plansText}\0${names}\0`,
  };
  packedRules.set(ruleSet, parts);
  return parts;
}

/** A call on its way through take-plain.lua. */
class PlainTakeCall extends TakeCall implements PackedCall {
  replyBytes = 0;

  override get script(): Script {
    return scripts.limiterTakePlain;
  }

  /** Calls with the same number share a run, and so the periods of the first. A second try needs its own. */
  override encode(): string | number {
    const { request } = this;
    if (!hasOnlyCosts(request)) return JSON.stringify(argumentsOf(request));
    return typeof request.costs === 'number' && !this.isSecondTry ? request.costs : '';
  }

  pack(args: string | number): string {
    const { ruleSet, costs } = this.request;
    const { rulesAndNote, plansAndNames } = packedRules.get(ruleSet) ?? packRules(ruleSet);
    const json = typeof args === 'number' ? '' : args;
    const cost = json === '' && typeof costs === 'number' ? costs : 0;
    const byRule = json === '' && typeof costs !== 'number' ? costs.map(int48).join('') : '';
    const texts = `${plansAndNames}${this.periods}\0${json}\0`;
    return int48(cost) + String.fromCharCode(byRule.length) + byRule + rulesAndNote + int32(texts.length) + texts;
  }

  resolvePacked(reply: Buffer, start: number, at: number): void {
    const { ruleSet, costs } = this.request;
    let offset = start;
    let control: Control | undefined;
    if (reply.readInt32LE(start) === ASSIGNED) {
      const plan = ruleSet.planNames[reply.readUInt8(start + 4)] as string;
      control = { assignment: { plan, at, expiresAt: reply.readUIntLE(start + 5, 6) || undefined } };
      offset += HEAD_BYTES;
    }
    const refused = reply.readUInt32LE(offset) === REFUSED;
    const rules = rulesInForce(ruleSet, control, at).map((rule, index) => {
      const state = offset;
      offset += stateBytes(rule);
      return readState(reply, state, rule, refused ? costAt(costs, index) : 0, at);
    });
    this.replyBytes = offset - start;
    this.onResult({
      status: refused ? 'limited' : 'allowed',
      at,
      rules,
      blockedMs: 0,
      lockouts: undefined,
      crossings: undefined,
      control,
      replacedIds: undefined,
      paddings: undefined,
    });
  }
}

function stateBytes({ algorithm, calendar }: ResolvedRule): number {
  if (algorithm === 'token-bucket') return BUCKET_BYTES;
  return calendar ? CALENDAR_BYTES : WINDOW_BYTES;
}

/** Reads a state as docs/internals/storage.md lays it out. `refusedCost` is 0 if the call was allowed. */
function readState(reply: Buffer, offset: number, rule: ResolvedRule, refusedCost: number, at: number): RuleResult {
  const used = rule.calendar ? reply.readUIntLE(offset + 16, 6) : reply.readUInt32LE(offset + 10);
  const chargeId = reply.readUInt32LE(offset + stateBytes(rule) - 4);
  const excess = refusedCost === 0 ? 0 : used + refusedCost - rule.capacity;
  if (rule.algorithm === 'token-bucket') {
    const credit = reply.readUIntLE(offset + 14, 5);
    const resetMs = used > 0 ? refillMs(rule, used, credit) : 0;
    const waitMs = excess > 0 ? refillMs(rule, excess, credit) : 0;
    return { rule, used, resetMs, chargeId, detailMs: undefined, waitMs };
  }
  const start = reply.readIntLE(offset + 4, 6);
  const end = rule.calendar ? reply.readIntLE(offset + 10, 6) : start + rule.windowMs;
  const detailMs = rule.calendar ? end - start : undefined;
  return { rule, used, resetMs: used > 0 ? end - at : 0, chargeId, detailMs, waitMs: excess > 0 ? end - at : 0 };
}
