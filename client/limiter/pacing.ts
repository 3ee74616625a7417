import { onAbort } from '../core/abort.js';
import type { Decision } from './types.js';

/** A waiting take. Whatever might end its wait calls `wake`, and it then looks for itself. */
interface Waiter {
  wake(): void;
}

/**
 * Waits out refusals. Callers that want the same thing stand in one line and only the first asks, or each token
 * would wake them all and cost a call apiece.
 */
export class Pacer {
  waiting = 0;
  /** Each line in order of arrival. */
  readonly #lines = new Map<string, Set<Waiter>>();
  #closed = false;

  async take(name: string, ask: () => Promise<Decision>, maxWaitMs: number, signal?: AbortSignal): Promise<Decision> {
    const giveUpAt = performance.now() + maxWaitMs;
    let decision = await ask();
    let askAt = nextTry(decision);
    if (askAt > giveUpAt) return decision;

    const waiter: Waiter = { wake: () => {} };
    const line = this.#lines.get(name) ?? new Set();
    this.#lines.set(name, line.add(waiter));
    this.waiting++;
    const unwatch = onAbort(signal?.aborted ? undefined : signal, () => waiter.wake());
    try {
      while (askAt <= giveUpAt && !this.#closed) {
        signal?.throwIfAborted();
        const [first] = line;
        // One whose turn has not come by the end asks once more anyway.
        const leftMs = (first === waiter ? askAt : giveUpAt) - performance.now();
        if (leftMs > 0) {
          await doze(waiter, leftMs);
        } else {
          decision = await ask();
          askAt = nextTry(decision);
        }
      }
      return decision;
    } finally {
      unwatch();
      this.waiting--;
      line.delete(waiter);
      const [next] = line;
      if (next) next.wake();
      else this.#lines.delete(name);
    }
  }

  /** Ends every wait with its last refusal. */
  close(): void {
    this.#closed = true;
    for (const line of this.#lines.values()) for (const waiter of line) waiter.wake();
  }
}

function nextTry({ allowed, retryAfterMs }: Decision): number {
  return allowed || retryAfterMs === null ? Infinity : performance.now() + retryAfterMs;
}

function doze(waiter: Waiter, ms: number): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, Math.ceil(ms));
    waiter.wake = () => {
      clearTimeout(timer);
      resolve();
    };
  });
}
