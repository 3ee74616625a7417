import { onAbort } from '../core/abort.js';
import { type Ask, costAt } from './ask.js';
import type { Decision } from './types.js';

/** A waiting take. Whatever might end its wait calls `wake`, and it then looks for itself. */
interface Waiter {
  wake(): void;
  /** There was room for it a moment ago, so it asks without waiting to be first. */
  called: boolean;
}

/**
 * Waits out refusals. Callers that want the same thing stand in one line and only the first asks, or each token
 * would wake them all and cost a call apiece. One that passes calls up as many as it saw room for.
 */
export class Pacer {
  waiting = 0;
  /** Each line in order of arrival. */
  readonly #lines = new Map<string, Set<Waiter>>();
  #closed = false;

  async take(ask: Ask, decide: () => Promise<Decision>, maxWaitMs: number, signal?: AbortSignal): Promise<Decision> {
    const giveUpAt = performance.now() + maxWaitMs;
    let decision = await decide();
    let askAt = nextTry(decision);
    if (askAt > giveUpAt) return decision;

    const name = [ask.stem, ask.member, ask.costs, ask.plan.spec].join(' ');
    const waiter: Waiter = { wake: () => {}, called: false };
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
        if (leftMs > 0 && !waiter.called) {
          await doze(waiter, leftMs);
        } else {
          decision = await decide();
          waiter.called = false;
          askAt = nextTry(decision);
        }
      }
      return decision;
    } finally {
      unwatch();
      this.waiting--;
      line.delete(waiter);
      if (line.size > 0) callUp(line, roomAfter(decision, ask));
      else this.#lines.delete(name);
    }
  }

  /** Ends every wait with its last refusal. */
  close(): void {
    this.#closed = true;
    for (const line of this.#lines.values()) for (const waiter of line) waiter.wake();
  }
}

/** How many more takes like this one would pass. */
function roomAfter({ allowed, remaining, rule }: Decision, { plan, costs }: Ask): number {
  return allowed ? Math.floor(remaining / Math.max(1, costAt(costs, plan.indexOf(rule, 'rule')))) : 0;
}

/** Wakes the first waiter, or as many as there is room for. While some are still asking, the last of them does this. */
function callUp(line: Set<Waiter>, room: number): void {
  let left = room;
  for (const waiter of line) {
    if (waiter.called) return;
    waiter.called = left > 0;
    waiter.wake();
    if (--left <= 0) return;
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
