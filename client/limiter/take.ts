import { type Call, RedisFailure, type Script, type Values } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Ask } from './ask.js';
import { decodeOutcome, encodeArgs } from './redis-store.js';
import type { Referee } from './referee.js';
import type { Decision } from './types.js';

/** A take or peek on its way through lua/limiter/take.lua. One object in place of closures, as this is the hot path. */
export class Take implements Call {
  readonly script: Script = scripts.limiterTake;
  readonly keys: readonly string[];
  readonly spec: string;
  readonly args: string | number;

  constructor(
    private readonly ask: Ask,
    private readonly referee: Referee,
    private readonly counted: boolean,
    private readonly answer: (decision: Decision) => void,
    private readonly fail: (error: unknown) => void,
  ) {
    this.keys = ask.plan.keys(ask.stem, ask.member);
    this.spec = ask.plan.spec;
    this.args = encodeArgs(ask);
  }

  resolve(values: Values, now: number): void {
    const outcome = decodeOutcome(values, this.ask.plan, now);
    this.#answer(this.referee.fromRedis(this.ask, outcome));
  }

  reject(error: Error): void {
    if (error instanceof RedisFailure) this.withoutRedis();
    else this.fail(error);
  }

  withoutRedis(): void {
    try {
      this.#answer(this.referee.withoutRedis(this.ask));
    } catch (error) {
      this.fail(error);
    }
  }

  #answer(decision: Decision): void {
    this.answer(this.counted ? this.referee.count(decision, this.ask) : decision);
  }
}
