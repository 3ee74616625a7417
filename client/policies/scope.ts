// Runs work that can be aborted, for `timeout`, `hedge` and `gather`. On an abort the caller is answered at once,
// even if the work ignores its signal.
import { type Context, onAbort } from '../core/context.js';
import { discard } from '../core/responses.js';

export class Scope {
  readonly #controller = new AbortController();
  /** Set while the work is running. */
  #reject: ((reason: unknown) => void) | undefined;

  /** Runs `fn` under a signal of its own, until it settles, `outer` aborts or `abort` is called. */
  async run<T>(fn: (context: Context) => T | PromiseLike<T>, outer: Context, deadline = outer.deadline): Promise<T> {
    const signal = outer.abortSignal;
    const unwatch = onAbort(signal, () => this.abort(signal?.reason));
    try {
      return await new Promise<T>((resolve, reject) => {
        this.#reject = reject;
        const inner = outer.with({ signal: () => this.#controller.signal, deadline });
        const work = Promise.resolve(fn(inner));
        outer.track?.(work);
        // Nobody will read a response that comes after an abort.
        work.then(
          (value) => (this.#end() ? resolve(value) : discard(value)),
          (error) => (this.#end() ? reject(error) : discard(error)),
        );
      });
    } finally {
      unwatch();
    }
  }

  /** Rejects the call and aborts its signal, both with `reason`. False if the call had already ended. */
  abort(reason: unknown): boolean {
    this.#reject?.(reason);
    if (!this.#end()) return false;
    this.#controller.abort(reason);
    return true;
  }

  /** Returns whether the work was still running. */
  #end(): boolean {
    const running = this.#reject !== undefined;
    this.#reject = undefined;
    return running;
  }
}
