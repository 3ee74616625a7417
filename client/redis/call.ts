// What a policy hands to the store: a call to a script, and the error that it gets if Redis gives no answer.
import { recognizeAcrossCopies } from '../core/copies.js';

/** A Lua script, as the build bundles it. */
export interface Script {
  readonly id: number;
  readonly name: string;
  readonly sha: string;
  readonly source: string;
}

/** What a script's handler returned for one call. */
export type Values = readonly (number | string)[];

/** One decision or change, which may share a script call with others. See lua/lib/batch.lua. */
export interface Call {
  readonly script: Script;
  /** Every key the call touches, all in one slot. */
  readonly keys: readonly string[];
  /** JSON, but no number below 0. Calls with the same text share one copy on the wire, decoded once. */
  readonly spec: string;
  /** When its oldest caller began to wait, on `performance.now()`, if that was before the call was submitted. */
  readonly since?: number | undefined;
  /** The arguments: JSON, or a number. Called as it is sent, and again if Redis ran nothing and it is sent again. */
  encode(): string | number;
  /** `now` is the time the script decided at. If this throws, the call is rejected with that error. */
  resolve(values: Values, now: number): void;
  /** Gets a `RedisFailure`, the `ConfigError` of a broken injected clock, or what `resolve` threw. It must not throw. */
  reject(error: Error): void;
}

/** A call to a script that takes its calls as bytes. See lua/lib/packed.lua. */
export interface PackedCall extends Call {
  /** The size of the answer to a usual call. It is read after `resolvePacked`. */
  readonly replyBytes: number;
  /** All that is sent of the call but its keys, with a character for each byte. `args` is what `encode` returned. */
  pack(args: string | number): string;
  /** In place of `resolve`, if the script answered it as a usual call. */
  resolvePacked(reply: Buffer, offset: number, now: number): void;
}

export const isPacked = (call: Call): call is PackedCall => 'replyBytes' in call;

/** Redis gave no answer to a call. Policies turn this into their `whenRedisDown` behaviour; callers never see it. */
export class RedisFailure extends Error {
  override readonly name = 'RedisFailure';
  readonly #listeners: (() => void)[] = [];

  constructor(
    message: string,
    /** The call was sent and no reply came, so it may have run. It cannot still run once its deadline is past. */
    readonly mayHaveRun: boolean,
  ) {
    super(message);
  }

  /** Calls `listener` if the call did not run: at once if that is known, or when a late reply shows it. */
  ifNotRun(listener: () => void): void {
    if (this.mayHaveRun) this.#listeners.push(listener);
    else listener();
  }

  /** Redis has answered after all, and ran nothing. */
  confirmNotRun(): void {
    for (const listener of this.#listeners.splice(0)) listener();
  }
}

// `createAdmin` may be given another copy's client.
recognizeAcrossCopies({ RedisFailure });
