import { ConfigError } from '../core/errors.js';
import { checkName } from '../core/validate.js';
import { type Runtime, runtimeOf } from '../fleet/runtime.js';
import type { Store } from '../redis/store.js';
import { unavailable } from './errors.js';

/** What every admin action works with. */
export interface Desk {
  readonly runtime: Runtime;
  readonly store: Store;
  /** Whom the audit log names. */
  readonly actor: string;
}

export function deskOf(gear: object, actor?: string): Desk {
  const runtime = runtimeOf(gear);
  if (!runtime) throw new ConfigError('gear', 'must be a client from createSwitchgear');
  if (!runtime.store) throw new ConfigError('redis', "must be a real Redis for operators' actions, not 'memory'");
  return { runtime, store: runtime.store, actor: actor === undefined ? runtime.label : checkName(actor, 'actor') };
}

/** The way in for every action: waits for the client's start-up and declarations, and gives Redis's failures a code. */
export async function attend<Result>(desk: Desk, action: () => Promise<Result>): Promise<Result> {
  await desk.runtime.admit('admin');
  await desk.runtime.heartbeat?.registered;
  try {
    return await action();
  } catch (error) {
    throw unavailable(error);
  }
}
