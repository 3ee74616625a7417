import { Type } from '@sinclair/typebox';
import type { Context } from '../core/context.js';
import { ConfigError } from '../core/errors.js';

export const CallbackSchema = Type.Function([], Type.Unknown());

/** No policy hides a mistake in the caller's code, or works on for a caller who has gone. */
export function isRecoverable(error: unknown, context: Context): boolean {
  return !(error instanceof ConfigError || context.abortSignal?.aborted);
}

/** Asks a user's predicate. One that throws has said no, so that its error never replaces the call's own. */
export async function agrees(predicate: () => boolean | PromiseLike<boolean>): Promise<boolean> {
  try {
    return await predicate();
  } catch {
    return false;
  }
}
