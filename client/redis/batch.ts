// Calls that share one run of a script: how they are written as one command, and how its reply is handed out.
// lua/lib/batch.lua and packed.lua describe the two formats.
import { performance } from '../core/timers.js';
import { type Call, isPacked, type PackedCall, RedisFailure, type Script, type Values } from './call.js';
import { bulk, int48, ScriptCommand } from './script-command.js';

export const SLOTS = 16_384;

/** Hears of the errors inside a reply. */
export interface ReplyErrors {
  onCallError(message: string): void;
  onPublishError(message: string): void;
}

/** A script's reply: a list, or for packed calls that have run, bytes. Its length is 1 if the deadline had passed. */
export type Reply = Values | Buffer;

export const redisNowOf = (reply: Reply): number => (Buffer.isBuffer(reply) ? reply.readDoubleLE(0) : Number(reply[0]));

/** The two times that a packed reply starts with. */
const TIMES_BYTES = 16;
/** In a packed reply, these four bytes go ahead of an answer that is in JSON. */
const GENERAL = -1;

/** Calls in a row that differ only in their keys. */
interface Run {
  readonly first: Call;
  readonly args: string | number;
  count: number;
}

export class Batch {
  readonly calls: Call[] = [];
  /** When its oldest caller began to wait, on `performance.now()`. */
  since = performance.now();
  /** Redis did not have the script, so its source goes in place of its hash. */
  withSource = false;
  /** It follows an `ASK`, to a node that is still importing the slot. */
  asking = false;
  /** Its calls have been resolved or rejected. */
  answered = false;
  /** What its calls were rejected with, if the wait for its reply was given up. */
  failure: RedisFailure | undefined;
  /** How often a node has sent it back without running it, and how often one has sent it to another node. */
  resends = 0;
  redirects = 0;

  constructor(
    readonly script: Script,
    readonly slot: number,
    /** It tests a node that is down, and so is sent to one. */
    readonly isProbe = false,
  ) {}

  add(call: Call): this {
    this.calls.push(call);
    if (call.since !== undefined && call.since < this.since) this.since = call.since;
    return this;
  }

  /** The same calls, in one batch for each slot. */
  split(slotOf: (key: string) => number): Batch[] {
    const parts = new Map<number, Batch>();
    for (const call of this.calls) {
      const slot = slotOf(call.keys[0] as string);
      const part = parts.get(slot) ?? new Batch(this.script, slot);
      part.since = this.since;
      parts.set(slot, part.add(call));
    }
    return [...parts.values()];
  }

  /** An `EVALSHA`, or an `EVAL` if `withSource`. */
  encode(deadline: number, injectedNow: number | undefined, channel: string): ScriptCommand {
    // Text, and no array: see "Speed" in docs/internals/architecture.md.
    let keys = '';
    let keyCount = 0;
    const runs: Run[] = [];
    let run: Run | undefined;
    for (const call of this.calls) {
      const args = call.encode();
      for (const key of call.keys) keys += bulk(key);
      keyCount += call.keys.length;
      if (run !== undefined && continues(run, call, args)) {
        run.count++;
      } else {
        run = { first: call, args, count: 1 };
        runs.push(run);
      }
    }

    const times = int48(deadline) + int48(injectedNow ?? -1);
    const channelBytes = channel + String.fromCharCode(channel.length);
    return isPacked(this.calls[0] as Call)
      ? new ScriptCommand(this, keyCount, keys, times + toBytes(runs) + channelBytes, undefined)
      : new ScriptCommand(this, keyCount, keys, times + channelBytes, toJson(runs));
  }

  /** Hands each call its values. `errors` hears of a call's error before the call does. */
  deliver(reply: Reply, errors: ReplyErrors): void {
    this.answered = true;
    if (Buffer.isBuffer(reply)) this.#deliverPacked(reply, errors);
    else this.#deliverList(reply, errors);
  }

  #deliverList(reply: Values, errors: ReplyErrors): void {
    const now = reply[1] as number;
    let at = 2;
    for (const call of this.calls) {
      const head = reply[at++] as number | string;
      answer(call, typeof head === 'number' ? reply.slice(at, at + head) : head, now, errors);
      if (typeof head === 'number') at += head;
    }
    if (at < reply.length) errors.onPublishError(String(reply[at]));
  }

  #deliverPacked(reply: Buffer, errors: ReplyErrors): void {
    const now = reply.readDoubleLE(8);
    let offset = TIMES_BYTES;
    let publishError = '';
    for (const call of this.calls as PackedCall[]) {
      if (reply.readInt32LE(offset) === GENERAL) {
        const jsonEnd = reply.indexOf(0, offset + 4);
        const end = reply.indexOf(0, jsonEnd + 1);
        answer(call, JSON.parse(reply.toString('utf8', offset + 4, jsonEnd)), now, errors);
        publishError = reply.toString('utf8', jsonEnd + 1, end);
        offset = end + 1;
      } else {
        answerPacked(call, reply, offset, now);
        offset += call.replyBytes;
      }
    }
    if (publishError !== '') errors.onPublishError(publishError);
  }

  reject(error: Error): void {
    this.answered = true;
    for (const call of this.calls) call.reject(error);
  }
}

const continues = (run: Run, { spec, keys }: Call, args: string | number): boolean =>
  typeof args === 'number' && args === run.args && spec === run.first.spec && keys.length === run.first.keys.length;

function toJson(runs: readonly Run[]): string {
  // A spec is written once. Later runs give minus its index.
  const specs = runs.length > 1 ? new Map<string, number>() : undefined;
  let text = '';
  let entries = 0;
  for (const { first, args, count } of runs) {
    text += `${entries === 0 ? '[' : ','}${count},${first.keys.length},${args},${specs?.get(first.spec) ?? first.spec}`;
    entries += 4;
    if (specs?.has(first.spec) === false) specs.set(first.spec, -entries);
  }
  return `${text}]`;
}

function toBytes(runs: readonly Run[]): string {
  let bytes = '';
  for (const { first, args, count } of runs) {
    bytes += String.fromCharCode(count, first.keys.length) + (first as PackedCall).pack(args);
  }
  return bytes;
}

/** A string is the text of the call's own error. */
function answer(call: Call, values: Values | string, now: number, errors: ReplyErrors): void {
  if (typeof values === 'string') {
    errors.onCallError(values);
    call.reject(new RedisFailure(values, false));
    return;
  }
  try {
    call.resolve(values, now);
  } catch (error) {
    // The rest of the batch is still waiting for its answers.
    call.reject(error as Error);
  }
}

function answerPacked(call: PackedCall, reply: Buffer, offset: number, now: number): void {
  try {
    call.resolvePacked(reply, offset, now);
  } catch (error) {
    call.reject(error as Error);
  }
}
