import { distance } from 'fastest-levenshtein';
import { checkName, checkSubject, validate } from '../../client/core/validate.js';
import { policyId, type RegisteredKind } from '../../client/fleet/keys.js';
import { fieldsInForce, type PatchField, parsePatch } from '../../client/fleet/patch.js';
import { encode } from '../../client/redis/keys.js';
import type { AdminContext } from './context.js';
import { NotFoundError } from './errors.js';
import { readRange, sweepRange } from './ranges.js';
import { type LiveReplica, type Roster, readRoster } from './roster.js';
import { ListQuery, type Page } from './schemas.js';
import { readStoredPolicy, type StoredDeclaration } from './stored-policy.js';

const MAX_SUGGESTIONS = 3;

/** A patched option, with who set it. */
export interface SignedField extends PatchField {
  by: string | null;
  reason: string | null;
  at: number;
}

/** What the fleet's keys hold on one policy. */
export interface Entry {
  id: string;
  name: string;
  /** Those of live replicas, commonest first; the last known if none is live. */
  declarations: { options: object; replicas: LiveReplica[] }[];
  /** The fields in force. */
  patch: SignedField[];
  /** The patch as stored, or `''`. */
  patchText: string;
  counters: Record<string, number>;
}

export async function readEntry(
  context: AdminContext,
  kind: RegisteredKind,
  name: string,
  roster: Roster | Promise<Roster>,
): Promise<Entry | undefined> {
  const id = policyId(kind, name);
  const [stored, { replicas }] = await Promise.all([
    readStoredPolicy(context.store, context.runtime.fleetKeys, id),
    roster,
  ]);
  if (!stored) return undefined;
  const { patchText, counters } = stored;
  return {
    id,
    name,
    declarations: rankDeclarations(stored.declarations, replicas),
    patch: fieldsInForce(parsePatch<SignedField>(patchText), context.runtime.now()),
    patchText,
    counters,
  };
}

function rankDeclarations(stored: StoredDeclaration[], live: Roster['replicas']): Entry['declarations'] {
  const all = stored.map(({ text, replicaIds }) => ({
    text,
    replicas: replicaIds.flatMap((id) => live.get(id) ?? []),
  }));
  all.sort((a, b) => b.replicas.length - a.replicas.length || (a.text < b.text ? -1 : 1));
  const running = all.filter(({ replicas }) => replicas.length > 0);
  return (running.length > 0 ? running : all).map(({ text, replicas }) => ({ options: JSON.parse(text), replicas }));
}

/** Throws `NotFoundError` for a name that nobody has declared or set anything on. */
export async function findEntry(context: AdminContext, kind: RegisteredKind, name: string): Promise<Entry> {
  const entry = await readEntry(context, kind, checkName(name), readRoster(context));
  if (entry) return entry;
  throw new NotFoundError(`${kind} named ${JSON.stringify(name)}`, await closeNames(context, kind, name));
}

async function closeNames(context: AdminContext, kind: RegisteredKind, name: string): Promise<string[]> {
  const wanted = name.toLowerCase();
  const tolerance = Math.max(2, wanted.length / 4);
  const close: { name: string; edits: number }[] = [];
  for await (const page of sweepRange(context, context.runtime.fleetKeys.names, `${kind}:`)) {
    for (const known of page.map(decodeURIComponent)) {
      const edits = distance(wanted, known.toLowerCase());
      // The name itself may have been declared since it was looked for.
      if (known === name) continue;
      if (edits <= tolerance || known.toLowerCase().includes(wanted)) close.push({ name: known, edits });
    }
  }
  close.sort((a, b) => a.edits - b.edits);
  return close.slice(0, MAX_SUGGESTIONS).map((known) => known.name);
}

/** A page of one kind's policies, in the order of their encoded names. */
export async function listEntries<Item>(
  context: AdminContext,
  kind: RegisteredKind,
  query: ListQuery,
  describe: (entry: Entry) => Item | Promise<Item>,
): Promise<Page<Item>> {
  const { prefix } = validate(ListQuery, query);
  const start = prefix ? encode(checkSubject(prefix, 'prefix')) : '';
  const [{ entries, nextCursor }, roster] = await Promise.all([
    readRange(context, context.runtime.fleetKeys.names, `${kind}:${start}`, query),
    readRoster(context),
  ]);
  const found = await Promise.all(
    entries.map((rest) => readEntry(context, kind, decodeURIComponent(start + rest), roster)),
  );
  const items = await Promise.all(found.filter((entry) => entry !== undefined).map(describe));
  return { items, nextCursor, now: context.runtime.now() };
}

export function liveReplicas({ declarations }: Entry): number {
  return declarations.reduce((total, { replicas }) => total + replicas.length, 0);
}
