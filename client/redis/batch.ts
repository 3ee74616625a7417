import { type Call, RedisFailure, type Script, type Values } from './call.js';

/** Calls that share one script call. The wire format is described in lua/lib/batch.lua. */
export class Batch {
  readonly calls: Call[] = [];
  /** Times it came back without having run. */
  resends = 0;
  /** Redis did not have the script, so its source goes in place of its hash. */
  withSource = false;
  sentAt = 0;
  /** By when its deadline has passed, on `performance.now()`. */
  dueAt = 0;

  constructor(
    readonly script: Script,
    readonly slot: number,
  ) {}

  /** The arguments of `EVALSHA`, or of `EVAL` if `withSource`. */
  encode(deadline: number, injectedNow: number | undefined, channel: string): string[] {
    const command = [this.withSource ? this.script.source : this.script.sha, ''];
    const specs = new Map<string, number>();
    const runs: (string | number)[] = [];
    let last: Call | undefined;
    for (const call of this.calls) {
      const { keys, spec, args } = call;
      for (const key of keys) command.push(key);
      if (typeof args === 'number' && args === last?.args && spec === last.spec && keys.length === last.keys.length) {
        (runs[runs.length - 4] as number)++;
        continue;
      }
      const size = runs.push(1, keys.length, args, specs.get(spec) ?? spec);
      if (!specs.has(spec)) specs.set(spec, -size);
      last = call;
    }
    command[1] = String(command.length - 2);
    command.push(String(deadline), String(injectedNow ?? ''), `[${runs.join(',')}]`, channel);
    return command;
  }

  /** Hands each call its values. `onError` hears of a call's error before the call does. */
  deliver(reply: Values, onError: (message: string) => void): void {
    const now = reply[1] as number;
    let at = 2;
    for (const call of this.calls) {
      const count = reply[at++] as number;
      if (count >= 0) {
        call.resolve(reply.slice(at, at + count), now);
        at += count;
      } else {
        const message = String(reply[at++]);
        onError(message);
        call.reject(new RedisFailure(message, false));
      }
    }
  }

  reject(error: Error): void {
    for (const call of this.calls) call.reject(error);
  }
}
