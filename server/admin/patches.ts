import { SwitchgearError } from '../../client/core/errors.js';
import { validate } from '../../client/core/validate.js';
import { applyFields } from '../../client/fleet/patch.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { audited } from './audit.js';
import { type Entry, findEntry, type SignedField } from './catalog.js';
import type { AdminContext } from './context.js';
import { changedNothing } from './errors.js';
import { editsOf, merge } from './merge.js';
import { indexKeys } from './override-index.js';
import type { AdminKind } from './policy.js';
import { ChangeBody, PatchBody } from './schemas.js';

/** Every lost attempt is another writer's success, so this is how many may write one patch at once. */
const MAX_ATTEMPTS = 100;

interface Rewrite {
  action: 'patch' | 'clear-patch';
  body: ChangeBody;
  fieldsFor(entry: Entry): SignedField[];
}

/** Merges the options into the policy's patch, and gives the policy as it then is. */
export function patch<Settings>(
  context: AdminContext,
  adminKind: AdminKind<Settings>,
  name: string,
  body: PatchBody,
): Promise<Entry> {
  const { options, forMs, reason = null } = validate(PatchBody, body);
  const edits = editsOf(options, adminKind.kind.optionNames ?? []);
  const at = context.runtime.now();
  const signature = { by: context.actor, reason, at, expiresAt: forMs === undefined ? null : at + forMs };
  const fieldsFor = (entry: Entry): SignedField[] => merge(adminKind, entry, edits, signature);
  return rewrite(context, adminKind, name, { action: 'patch', body, fieldsFor });
}

export function clearPatch<Settings>(
  context: AdminContext,
  adminKind: AdminKind<Settings>,
  name: string,
  body: ChangeBody,
): Promise<Entry> {
  return rewrite(context, adminKind, name, {
    action: 'clear-patch',
    body: validate(ChangeBody, body),
    fieldsFor: () => [],
  });
}

async function rewrite<Settings>(
  context: AdminContext,
  { name: kind }: AdminKind<Settings>,
  name: string,
  { action, body, fieldsFor }: Rewrite,
): Promise<Entry> {
  let entry = await findEntry(context, kind, name);
  let fields = fieldsFor(entry);
  return audited(context, {
    ...{ action, kind, name, body },
    get before() {
      return entry;
    },
    apply: () =>
      storePatch(context, async (isRetry) => {
        if (isRetry) {
          entry = await findEntry(context, kind, name).catch(changedNothing);
          fields = fieldsFor(entry);
        }
        return [entry, fields];
      }),
    async conclude() {
      // So that policies declared on this same client run the patch by the time the call returns.
      await context.runtime.heartbeat?.beat();
      return { ...entry, patch: fields };
    },
    summarise: (state) => ({ ...applyFields({}, state.patch) }),
  });
}

/** `read` gives the policy and its new fields. It is asked again whenever someone else has changed the patch first. */
export async function storePatch(
  context: AdminContext,
  read: (isRetry: boolean) => Promise<[Entry, SignedField[]]>,
): Promise<void> {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    if (await replace(context, ...(await read(attempt > 0)))) return;
  }
  throw new SwitchgearError('CONFLICT', 'Others keep changing this patch: try again');
}

async function replace({ runtime, store }: AdminContext, entry: Entry, fields: SignedField[]): Promise<boolean> {
  const lastExpiry = Math.max(...fields.map(({ expiresAt }) => expiresAt ?? Infinity));
  const keys = [...indexKeys(runtime), runtime.fleetKeys.patches, runtime.fleetKeys.meta];
  const [replaced] = await store.call(scripts.fleetWritePatch, keys, 0, {
    policy: entry.id,
    expected: entry.patchText,
    patch: fields.length > 0 ? JSON.stringify({ fields }) : '',
    expiresAt: Number.isFinite(lastExpiry) ? lastExpiry : undefined,
  });
  return replaced === 1;
}
