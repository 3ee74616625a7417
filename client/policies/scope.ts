import type { Context } from '../core/context.js';
import { onAbort } from '../core/context.js';
import { discard } from './discard.js';

/** Work that can be aborted. Its caller is then answered at once, even if the work ignores its signal. */
export class Scope {
  readonly #controller = new AbortController();
  #reject: ((reason: unknown) => void) | undefined;

  /** Runs `fn` under a signal of its own, until it settles, `outer` aborts or `abort` is called. */
  async run<T>(fn: (context: Context) => T | PromiseLike<T>, outer: Context, deadline = outer.deadline): Promise<T> {
    const signal = outer.abortSignal;
    const unwatch = onAbort(signal, () => this.abort(signal?.reason));
    try {
      return await new Promise<T>((resolve, reject) => {
        this.#reject = reject;
        const endWith =
          <Result>(settle: (result: Result) => void) =>
          (result: Result): void => {
            if (this.#end()) settle(result);
            else discard(result);
          };
        const inner = outer.with({ signal: () => this.#controller.signal, deadline });
        const work = Promise.resolve(fn(inner));
        outer.track?.(work);
        work.then(endWith<T>(resolve), endWith(reject));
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

  #end(): boolean {
    const running = this.#reject !== undefined;
    this.#reject = undefined;
    return running;
  }
}
