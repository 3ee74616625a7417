// Starts a second attempt when the first is slow, and takes the first good answer.
import { Type } from '@sinclair/typebox';
import { Context } from '../core/context.js';
import { isFailedResponse, kindOf } from '../core/failures.js';
import { Strict } from '../core/options.js';
import { checkResult, type ExecuteOptions, type Guarded, type Policy } from '../core/policy.js';
import { discard } from '../core/responses.js';
import { validate } from '../core/validate.js';
import { checkPolicy, NO_POLICY, pipeline } from './pipeline.js';
import { Scope } from './scope.js';
import { TimeoutMsSchema } from './timeout.js';

/** Options for `hedge`. */
export interface HedgeOptions {
  /** How long the first attempt runs alone. */
  afterMs: number;
  /** Every second attempt runs through this policy. If it refuses, the first attempt goes on alone. */
  budget?: Policy | undefined;
}

const HedgeSchema = Strict({ afterMs: TimeoutMsSchema, budget: Type.Optional(Type.Unknown()) });

/**
 * Runs the call a second time if it has not ended after `afterMs`. The first good answer is the caller's, and the other
 * attempt is aborted. If both fail, the caller gets the first attempt's failure. Use it only for work that can run twice.
 */
export function hedge(options: HedgeOptions): Policy {
  const { afterMs } = validate(HedgeSchema, options);
  const { budget } = options;
  if (budget !== undefined) checkPolicy(budget, 'budget');
  return hedgeAround(NO_POLICY, afterMs, budget ? pipeline(budget) : NO_POLICY);
}

/** Each attempt runs through `admission`. A wait there is no slowness of the dependency, so `afterMs` starts after it. */
export function hedgeAround(admission: Policy, afterMs: number, budget: Policy): Policy {
  function race<T>(fn: Guarded<T>, context: Context): Promise<T> {
    return new Promise((resolve) => {
      const running = new Set<Scope>();
      let timer: NodeJS.Timeout | undefined;
      let winner: Scope | undefined;

      function choose(scope: Scope, attempt: Promise<T>): void {
        winner = scope;
        clearTimeout(timer);
        // A failure of the first attempt was kept until now, in case the second failed too.
        if (attempt !== first) first.then(discard, discard);
        for (const other of running) {
          if (other !== scope) other.abort(new DOMException('Another attempt answered first', 'AbortError'));
        }
      }

      function start(run: (inner: Context) => Promise<T>): Promise<T> {
        const scope = new Scope();
        const onAnswer = (): void => {
          choose(scope, attempt);
          context.onAnswer?.();
        };
        running.add(scope);
        const attempt: Promise<T> = scope.run(run, context.with({ onAnswer }));
        const end = (result: unknown, isGood: boolean): void => {
          running.delete(scope);
          if (winner === undefined && isGood) choose(scope, attempt);
          if (winner === scope) resolve(attempt);
          else if (attempt !== first) discard(result);
          if (winner !== undefined || running.size > 0) return;
          clearTimeout(timer);
          resolve(first);
        };
        attempt.then(
          (value) => end(value, !isFailedResponse(value)),
          // An error may be the dependency's own answer, such as a 404 from axios. Another attempt would get the same.
          (error) => end(error, kindOf(error) === 'answered'),
        );
        return attempt;
      }

      function startSecond(): void {
        if (running.size === 0) return;
        const attempt = context.attempt + 1;
        void start((inner) => budget.execute((granted) => admission.execute(fn, granted), inner.with({ attempt })));
      }

      const first = start((inner) =>
        admission.execute((admitted) => {
          timer = setTimeout(startSecond, Math.ceil(afterMs));
          return fn(admitted);
        }, inner),
      );
    });
  }

  return {
    async execute<T>(fn: Guarded<T>, options?: ExecuteOptions): Promise<T> {
      const context = Context.of(fn, options);
      context.abortSignal?.throwIfAborted();
      return checkResult(await (context.repeatable ? race(fn, context) : admission.execute(fn, context)));
    },
  };
}
