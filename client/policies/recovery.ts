// What `retry`, `fallback` and `gather` share: which failures they may handle, and how they free a failed response.
import { Type } from '@sinclair/typebox';
import type { Context } from '../core/context.js';
import { ConfigError } from '../core/errors.js';
import { kindOf } from '../core/failures.js';
import { isResponse, isUndiciResponse, responseStatusOf } from '../core/responses.js';

export const CallbackSchema = Type.Function([], Type.Unknown());

/** Retries and fallbacks never handle a `ConfigError`, or any error once the caller has aborted or been answered. */
export function isRecoverable(error: unknown, context: Context): boolean {
  return !(error instanceof ConfigError || context.abortSignal?.aborted || context.isAnswered?.());
}

/** Whether a call that did not throw gave a response that a breaker counts as a failure, such as a 503 but no 404. */
export function isFailedResponse(value: unknown): boolean {
  try {
    return (responseStatusOf(value) ?? 0) >= 400 && kindOf(value) !== 'answered';
  } catch {
    // A strict proxy throws when asked for a field it does not have.
    return false;
  }
}

/** Asks a user's predicate. A throw counts as `false`, so that its error never replaces the call's own. */
export async function agrees(predicate: () => boolean | PromiseLike<boolean>): Promise<boolean> {
  try {
    return await predicate();
  } catch {
    return false;
  }
}

interface Stream {
  cancel?: () => Promise<void>;
  destroy?: () => void;
}

/** Frees the connection behind a response, or an HTTP client's error, that nobody will read. */
export function discard(valueOrError: unknown): void {
  const response = valueOrError instanceof Error ? Reflect.get(valueOrError, 'response') : valueOrError;
  if (isResponse(response)) close(response.body);
  // Destroying an unread body makes it emit an error.
  else if (isUndiciResponse(response)) response.body.on('error', () => {}).destroy();
  // With `responseType: 'stream'`, axios leaves the body unread in `data`.
  else if (valueOrError instanceof Error && typeof response?.data?.pipe === 'function') close(response.data);
}

function close(body: Stream | null): void {
  // Cancelling fails only if the body has a reader or has already broken, and then it needs no freeing.
  body?.cancel?.().catch(() => {});
  body?.destroy?.();
}
