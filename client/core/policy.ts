// What every policy has in common: the `execute` method, what it takes, and what its function may return.
import { ConfigError } from './errors.js';

/** What a guarded function is told about its call. Read its fields by name: `{ ...context }` does not copy them. */
export interface ExecutionContext {
  /** Aborts when the caller gives up, a timeout fires or a permit is lost. */
  readonly signal: AbortSignal;
  /** 1 for the first try, 2 for the first retry. */
  readonly attempt: number;
  /** Time until the nearest enclosing timeout, or `Infinity`. */
  readonly remainingMs: () => number;
}

/** Per-call options. A context is accepted too, which nests the call inside the one that gave it. */
export interface ExecuteOptions {
  signal?: AbortSignal | undefined;
  /** A fair bulkhead serves a higher priority first, and `shedLoad` refuses a lower one first. Default 0. */
  priority?: number | undefined;
  /** Whose call it is. A fair bulkhead shares its permits among tenants. Calls without one count as one tenant. */
  tenant?: string | number | bigint | undefined;
}

/** The work a policy guards. */
export type Guarded<T> = (context: ExecutionContext) => T | PromiseLike<T>;

/** How a guarded function ended: with what it threw, or with what it returned. */
export type CallResult = { error: unknown; value?: undefined } | { value: unknown; error?: undefined };

/** Anything that guards a function. `Substitute` is what a fallback may return in place of the function's value. */
export interface Policy<Substitute = never> {
  execute<T>(fn: Guarded<T>, options?: ExecuteOptions): Promise<T | Substitute>;
}

/** An Observable does nothing until someone subscribes, so a policy that took one as a result would guard nothing. */
export function isObservable(value: unknown): boolean {
  // `in` comes first, because a strict proxy throws when asked for a field that it does not have.
  if (typeof value !== 'object' || value === null || !('subscribe' in value && 'pipe' in value)) return false;
  return typeof value.subscribe === 'function' && typeof value.pipe === 'function';
}

export function observableError(): ConfigError {
  return new ConfigError('fn', 'returned an Observable, which has not run yet. Return firstValueFrom(observable)');
}

/** Passes on what a guarded function gave, unless it is an Observable. */
export function checkResult<T>(value: T): T {
  if (isObservable(value)) throw observableError();
  return value;
}

/** Asks a user's predicate. A throw counts as `false`, so that its error never replaces the call's own. */
export async function agrees(predicate: () => boolean | PromiseLike<boolean>): Promise<boolean> {
  try {
    return await predicate();
  } catch {
    return false;
  }
}
