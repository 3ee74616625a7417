// An Observable does nothing until someone subscribes, so a policy that took one as a result would guard nothing.

import { ConfigError } from './errors.js';

/** Asks with `in`, because a strict proxy throws when asked for a field it does not have. */
export function isObservable(value: unknown): boolean {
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
