import { onAbort } from '../core/abort.js';
import { sleep } from '../core/sleep.js';
import type { Decision } from './types.js';

/**
 * Waits out refusals. Callers that want the same thing stand in one line and only the first asks, or each token
 * would wake them all and cost a call apiece.
 */
export class Pacer {
  /** Each line in order of arrival, as the functions that tell a caller its turn has come. */
  readonly #lines = new Map<string, Set<() => void>>();

  async take(line: string, ask: () => Promise<Decision>, maxWaitMs: number, signal?: AbortSignal): Promise<Decision> {
    const giveUpAt = performance.now() + maxWaitMs;
    const worthWaiting = ({ allowed, retryAfterMs }: Decision): boolean =>
      !allowed && retryAfterMs !== null && performance.now() + retryAfterMs <= giveUpAt;

    let decision = await ask();
    if (!worthWaiting(decision)) return decision;
    let askAt = performance.now() + (decision.retryAfterMs as number);
    const place = this.#join(line, giveUpAt, signal);
    try {
      await place.turn;
      for (;;) {
        // A timer may fire up to a millisecond early, which would cost one more call.
        if (askAt > performance.now()) await sleep(askAt - performance.now() + 1, signal);
        signal?.throwIfAborted();
        decision = await ask();
        if (!worthWaiting(decision)) return decision;
        askAt = performance.now() + (decision.retryAfterMs as number);
      }
    } finally {
      place.leave();
    }
  }

  /** `turn` also resolves when time runs out or the signal aborts. */
  #join(name: string, giveUpAt: number, signal: AbortSignal | undefined): { turn: Promise<void>; leave(): void } {
    const line = this.#lines.get(name) ?? new Set();
    this.#lines.set(name, line);
    let wake = (): void => {};
    const turn = new Promise<void>((resolve) => {
      wake = resolve;
    });
    if (line.add(wake).size === 1 || signal?.aborted) wake();
    const timer = setTimeout(wake, Math.max(0, giveUpAt - performance.now()));
    const stopWatching = onAbort(signal?.aborted ? undefined : signal, wake);
    const leave = (): void => {
      clearTimeout(timer);
      stopWatching();
      line.delete(wake);
      const [next] = line;
      if (next) next();
      else this.#lines.delete(name);
    };
    return { turn, leave };
  }
}
