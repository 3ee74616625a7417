// The errors of operators' actions. Each says whether anything may have been changed.
import { recognizeAcrossCopies } from '../../client/core/copies.js';
import { SwitchgearError } from '../../client/core/errors.js';
import { RedisFailure } from '../../client/redis/call.js';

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

recognizeAcrossCopies({ NotFoundError });

/** Redis answers in these cases, so an operator who looked for a network fault would find none. */
const CAUSES: [RegExp, string][] = [
  [/\bOOM\b/, 'it is out of memory'],
  [/\b(READONLY|MASTERDOWN)\b/, 'it is a read-only replica'],
  [/\bLOADING\b/, 'it is still loading its data'],
  [/\bBUSY\b/, 'it is busy with a slow script'],
  [/\bMISCONF\b/, 'it cannot save to disk'],
  [/\bNOREPLICAS\b/, 'it has too few replicas to take writes'],
  [/\bCLUSTERDOWN\b/, 'the Cluster is down'],
  [/\b(WRONGPASS|NOAUTH|NOPERM)\b/, 'it refuses our credentials or a command'],
];

/** Why Redis cannot serve: in plain words where there are some, and then as it was reported. */
export function explain(reason: string): string {
  const [, words] = CAUSES.find(([pattern]) => pattern.test(reason)) ?? [];
  return words ? `${words} (${reason})` : reason;
}

/** For a failure met before anything was changed. */
export function unavailable(error: unknown): unknown {
  if (!(error instanceof RedisFailure)) return error;
  return new SwitchgearError('STORE_UNAVAILABLE', `Redis is unavailable: ${explain(error.message)}`);
}

export function outcomeUnknown(what: string, cause: unknown): SwitchgearError {
  const why = cause instanceof RedisFailure ? `. The cause: ${explain(cause.message)}` : '';
  return new SwitchgearError('OUTCOME_UNKNOWN', `${what}: read the state before trying again${why}`, { cause });
}

export function failedAfterChange(cause: unknown): SwitchgearError {
  return outcomeUnknown('The change was made, but Redis then failed', cause);
}

/** For a step that leads up to a change: whether or not it ran, the change itself was not sent. */
export function changedNothing(error: unknown): never {
  throw error instanceof RedisFailure ? new RedisFailure(error.message, false) : error;
}
