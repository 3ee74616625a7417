// The arguments and replies of the three scripts that take. script.ts has the others.
import type { Call, PackedCall, Script, Values } from '../redis/call.js';
import { int16, int32, int48, utf8 } from '../redis/script-command.js';
import { scripts } from '../redis/scripts.generated.js';
import { costAt, type TakeRequest, type TakeResult, type TakeStatus } from './request.js';
import type { Control, ResolvedRule } from './rules.js';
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

/** All of a limiter's takes under the same settings go through the same script, so that they stay in order. */
export function takeCall(
  request: TakeRequest,
  onResult: (result: TakeResult) => void,
  onError: (error: Error) => void,
): Call {
  const { isPlain, rules } = request.ruleSet;
  if (!isPlain) return new TakeCall(scripts.limiterTake, request, onResult, onError);
  const { algorithm } = rules[0] as ResolvedRule;
  const script = algorithm === 'token-bucket' ? scripts.limiterTakeBucket : scripts.limiterTakeWindow;
  return new PlainTakeCall(script, request, onResult, onError);
}

export function argumentsOf({ ruleSet, costs, peek, member, maxDelayMs, maxWaitMs }: TakeRequest): object {
  return { costs: ruleSet.rules.map((_, index) => costAt(costs, index)), peek, member, maxDelayMs, maxWaitMs };
}

/** A call on its way through take.lua. */
class TakeCall implements Call {
  readonly keys: readonly string[];
  readonly spec: string;

  constructor(
    readonly script: Script,
    protected readonly request: TakeRequest,
    protected readonly onResult: (result: TakeResult) => void,
    readonly reject: (error: Error) => void,
  ) {
    this.keys = request.ruleSet.keys(request.baseKey, request.member);
    this.spec = request.ruleSet.spec;
  }

  encode(): string | number {
    const { costs, peek, member, maxDelayMs, maxWaitMs } = this.request;
    const mayWait = maxDelayMs !== undefined || maxWaitMs !== undefined;
    if (typeof costs === 'number' && !peek && member === undefined && !mayWait) return costs;
    return JSON.stringify(argumentsOf(this.request));
  }

  resolve(reply: Values, at: number): void {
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

/** As in lua/limiter/take-bucket.lua and take-window.lua. */
const NO_BURST = -1;
const REFUSED = 0;
const BUCKET_BYTES = 28;
const WINDOW_BYTES = 18;
/** As in lua/limiter/plans.lua: starts the head that an assigned subject's answer has. */
const ASSIGNED = -2;
const HEAD_BYTES = 11;

/** A call on its way through take-bucket.lua or take-window.lua. */
class PlainTakeCall extends TakeCall implements PackedCall {
  #headBytes = 0;

  get replyBytes(): number {
    return this.#headBytes + this.#stateBytes;
  }

  get #stateBytes(): number {
    return this.script === scripts.limiterTakeBucket ? BUCKET_BYTES : WINDOW_BYTES;
  }

  pack(args: string | number): string {
    const { rules, blockMs, plansText } = this.request.ruleSet;
    const { name, algorithm, limit, windowMs, burst = NO_BURST, aligned, note = '' } = rules[0] as ResolvedRule;
    const cost = typeof args === 'number' ? args : 0;
    const json = typeof args === 'number' ? '' : args;
    const limits = int32(limit) + int48(windowMs) + int32(algorithm === 'token-bucket' ? burst : NO_BURST);
    const nameBytes = name === 'default' ? '' : utf8(name);
    const texts = `${note}\0${int16(nameBytes.length)}${nameBytes}${json}\0${plansText}\0`;
    return int32(cost) + limits + (aligned ? '\x01' : '\0') + int48(blockMs) + texts;
  }

  resolvePacked(reply: Buffer, start: number, at: number): void {
    const { ruleSet, costs } = this.request;
    let control: Control | undefined;
    if (reply.readInt32LE(start) === ASSIGNED) {
      this.#headBytes = HEAD_BYTES;
      const plan = ruleSet.planNames[reply.readUInt8(start + 4)] as string;
      control = { assignment: { plan, at, expiresAt: reply.readUIntLE(start + 5, 6) || undefined } };
    }
    const offset = start + this.#headBytes;
    const rule = rulesInForce(ruleSet, control, at)[0] as ResolvedRule;
    // When the bucket was last refilled, or the window began, counted from now.
    const sinceMs = reply.readIntLE(offset + 4, 6) - at;
    const used = reply.readUInt32LE(offset + 10);
    const chargeId = reply.readUInt32LE(offset + this.#stateBytes - 4);
    const credit = rule.algorithm === 'token-bucket' ? reply.readUIntLE(offset + 14, 5) : undefined;
    const resetMs = sinceMs + returnMs(rule, used, credit);
    const refused = reply.readUInt32LE(offset) === REFUSED;
    const waitMs = refused ? sinceMs + returnMs(rule, used + (costs as number) - rule.capacity, credit) : 0;
    const rules = [{ rule, used, resetMs, chargeId, detailMs: undefined, waitMs }];
    const status = refused ? 'limited' : 'allowed';
    this.onResult({
      status,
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

/** The time until `units` are back. Only a bucket has `credit`. */
const returnMs = (rule: ResolvedRule, units: number, credit: number | undefined): number =>
  credit === undefined ? rule.windowMs : refillMs(rule, units, credit);
