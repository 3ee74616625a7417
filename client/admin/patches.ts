import { SwitchgearError } from '../core/errors.js';
import { validate } from '../core/validate.js';
import { applyFields } from '../fleet/patch.js';
import { scripts } from '../redis/scripts.generated.js';
import { audited } from './audit.js';
import { type Entry, findEntry, type SignedField } from './catalog.js';
import type { Desk } from './desk.js';
import { changedNothing } from './errors.js';
import { markKeys } from './marks.js';
import { editsOf, merge } from './merge.js';
import type { Family } from './policy.js';
import { ChangeBody, PatchBody } from './schemas.js';

/** Every lost attempt is another writer's success, so this is how many may write one patch at once. */
const MAX_ATTEMPTS = 100;

interface Rewrite {
  action: 'patch' | 'clear-patch';
  body: ChangeBody;
  fieldsFor(entry: Entry): SignedField[];
}

/** Merges the options into the policy's patch, and gives the policy as it then is. */
export function patch<Settings>(desk: Desk, family: Family<Settings>, name: string, body: PatchBody): Promise<Entry> {
  const { options, forMs, reason = null } = validate(PatchBody, body);
  const edits = editsOf(options);
  const at = desk.runtime.now();
  const signature = { by: desk.actor, reason, at, expiresAt: forMs === undefined ? null : at + forMs };
  const fieldsFor = (entry: Entry): SignedField[] => merge(family, entry, edits, signature);
  return rewrite(desk, family, name, { action: 'patch', body, fieldsFor });
}

export function clearPatch<Settings>(
  desk: Desk,
  family: Family<Settings>,
  name: string,
  body: ChangeBody,
): Promise<Entry> {
  return rewrite(desk, family, name, { action: 'clear-patch', body: validate(ChangeBody, body), fieldsFor: () => [] });
}

async function rewrite<Settings>(
  desk: Desk,
  { name: kind }: Family<Settings>,
  name: string,
  { action, body, fieldsFor }: Rewrite,
): Promise<Entry> {
  let entry = await findEntry(desk, kind, name);
  let fields = fieldsFor(entry);
  return audited(desk, {
    ...{ action, kind, name, body },
    get before() {
      return entry;
    },
    async apply() {
      for (let attempt = 1; !(await replace(desk, entry, fields)); attempt++) {
        if (attempt === MAX_ATTEMPTS)
          throw new SwitchgearError('CONFLICT', 'Others keep changing this patch: try again');
        entry = await findEntry(desk, kind, name).catch(changedNothing);
        fields = fieldsFor(entry);
      }
    },
    async conclude() {
      // So that policies declared on this same client run the patch by the time the call returns.
      await desk.runtime.heartbeat?.beat();
      return { ...entry, patch: fields };
    },
    summarise: (state) => ({ ...applyFields({}, state.patch) }),
  });
}

async function replace({ runtime, store }: Desk, entry: Entry, fields: SignedField[]): Promise<boolean> {
  const lastExpiry = Math.max(...fields.map(({ expiresAt }) => expiresAt ?? Infinity));
  const keys = [...markKeys(runtime), runtime.fleetKeys.patches, runtime.fleetKeys.meta];
  const [replaced] = await store.call(scripts.fleetWritePatch, keys, 0, {
    policy: entry.id,
    expected: entry.patchText,
    patch: fields.length > 0 ? JSON.stringify({ fields }) : '',
    expiresAt: Number.isFinite(lastExpiry) ? lastExpiry : undefined,
  });
  return replaced === 1;
}
