// What every action works with, and the steps that they all begin with.
import { type Static, type TObject, Type } from '@sinclair/typebox';
import { ConfigError } from '../../client/core/errors.js';
import { checkName, checkSubject, validate } from '../../client/core/validate.js';
import { type Connected, runtimeOf } from '../../client/fleet/runtime.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { unavailable } from './errors.js';

export interface AdminContext extends Connected {
  /** Whom the audit log names. */
  readonly actor: string;
}

export function adminContextOf(gear: object, actor?: string): AdminContext {
  const runtime = runtimeOf(gear);
  if (!runtime) throw new ConfigError('gear', 'must be a client from createSwitchgear');
  if (!runtime.store) throw new ConfigError('redis', "must be a real Redis for operators' actions, not 'memory'");
  return { runtime, store: runtime.store, actor: actor === undefined ? runtime.label : checkName(actor, 'actor') };
}

/** Every action runs through this. It waits for the client's start-up and declarations, and gives Redis's errors a code. */
export async function runAction<Result>(context: AdminContext, action: () => Promise<Result>): Promise<Result> {
  await context.runtime.beginCall('admin');
  await context.runtime.heartbeat?.registered;
  try {
    return await action();
  } catch (error) {
    throw unavailable(error);
  }
}

/** Rejects unless the node that holds the fleet's keys takes a write. Every action needs that node. */
export function checkReady(context: AdminContext): Promise<void> {
  return runAction(context, async () => {
    await context.store.call(scripts.fleetProbe, [context.runtime.keys.fleet('probe')]);
  });
}

/** Checks an action's options, and splits them into the one field that HTTP carries in the query, and the body. */
export function splitOptions<Body extends TObject>(
  options: unknown,
  field: 'subject' | 'member',
  bodySchema: Body,
): [value: string | undefined, body: Static<Body>] {
  const schema = Type.Object(
    { ...bodySchema.properties, [field]: Type.Optional(Type.Unknown()) },
    { additionalProperties: false },
  );
  const { [field]: value, ...body } = validate(schema, options) as Record<string, unknown>;
  return [value === undefined ? undefined : checkSubject(value, field), body];
}
