import { SwitchgearError } from '../core/errors.js';
import { RedisFailure } from '../redis/call.js';

/** No such policy or permit. Its `code` is `NOT_FOUND`. */
export class NotFoundError extends SwitchgearError {
  override readonly name = 'NotFoundError';
  /** Known names close to the one asked for, closest first. */
  readonly suggestions: string[];

  constructor(what: string, suggestions: string[] = []) {
    const hint = suggestions.map((name) => JSON.stringify(name)).join(' or ');
    super('NOT_FOUND', `There is no ${what}${hint && `. Did you mean ${hint}?`}`);
    this.suggestions = suggestions;
  }
}

/** For a failure met before anything was changed. */
export function unavailable(error: unknown): unknown {
  if (!(error instanceof RedisFailure)) return error;
  return new SwitchgearError('STORE_UNAVAILABLE', `Redis is unavailable: ${error.message}`);
}

export function outcomeUnknown(what: string, cause: unknown): SwitchgearError {
  return new SwitchgearError('OUTCOME_UNKNOWN', `${what}: read the state before trying again`, { cause });
}

/** For a step that leads up to a change: whether or not it ran, the change itself was not sent. */
export function changedNothing(error: unknown): never {
  throw error instanceof RedisFailure ? new RedisFailure(error.message, false) : error;
}
