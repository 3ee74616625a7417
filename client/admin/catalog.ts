import { distance } from 'fastest-levenshtein';
import { checkName, checkSubject, validate } from '../core/validate.js';
import { policyId, type RegisteredKind } from '../fleet/keys.js';
import { fieldsInForce, type PatchField, parsePatch } from '../fleet/patch.js';
import { encode } from '../redis/keys.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Desk } from './desk.js';
import { NotFoundError } from './errors.js';
import { readRange, sweepRange } from './ranges.js';
import { type Roster, readRoster } from './roster.js';
import { ListQuery, type Page } from './schemas.js';

const MAX_SUGGESTIONS = 3;

/** A patched option, with who set it. */
export interface SignedField extends PatchField {
  by: string;
  reason: string | null;
  at: number;
}

/** What the fleet's register holds on one policy. */
export interface Entry {
  id: string;
  name: string;
  /** Those of live replicas, commonest first; the last known if none is live. */
  declarations: { options: object; replicas: { id: string; label: string }[] }[];
  /** The fields in force. */
  patch: SignedField[];
  /** The patch as stored, or `''`. */
  patchText: string;
  counters: Record<string, number>;
}

export async function readEntry(
  desk: Desk,
  kind: RegisteredKind,
  name: string,
  roster: Roster | Promise<Roster>,
): Promise<Entry | undefined> {
  const id = policyId(kind, name);
  const keys = desk.runtime.fleetKeys;
  const [reply, { replicas }] = await Promise.all([
    desk.store.call(
      scripts.fleetReadPolicy,
      [keys.names, keys.marks, keys.patches, keys.declarations(id), keys.counters(id)],
      0,
      id,
    ),
    roster,
  ]);
  const [patchText, counters, ...declared] = reply.map(String);
  if (patchText === undefined || counters === undefined) return undefined;
  const totals = Object.entries(JSON.parse(counters)).map(([counter, total]) => [counter, Number(total)]);
  return {
    id,
    name,
    declarations: rankDeclarations(declared, replicas),
    patch: fieldsInForce(parsePatch<SignedField>(patchText), desk.runtime.now()),
    patchText,
    counters: Object.fromEntries(totals),
  };
}

function rankDeclarations(pairs: string[], live: Roster['replicas']): Entry['declarations'] {
  const all = [];
  for (let i = 0; i < pairs.length; i += 2) {
    const replicas = (pairs[i + 1] as string).split(' ').flatMap((id) => {
      const profile = live.get(id);
      return profile ? [{ id, label: profile.label }] : [];
    });
    all.push({ text: pairs[i] as string, replicas });
  }
  all.sort((a, b) => b.replicas.length - a.replicas.length || (a.text < b.text ? -1 : 1));
  const running = all.filter(({ replicas }) => replicas.length > 0);
  return (running.length > 0 ? running : all).map(({ text, replicas }) => ({ options: JSON.parse(text), replicas }));
}

/** Throws `NotFoundError` for a name that nobody has declared or set anything on. */
export async function findEntry(desk: Desk, kind: RegisteredKind, name: string): Promise<Entry> {
  const entry = await readEntry(desk, kind, checkName(name), readRoster(desk));
  if (entry) return entry;
  throw new NotFoundError(`${kind} named ${JSON.stringify(name)}`, await closeNames(desk, kind, name));
}

async function closeNames(desk: Desk, kind: RegisteredKind, name: string): Promise<string[]> {
  const wanted = name.toLowerCase();
  const tolerance = Math.max(2, wanted.length / 4);
  const close: { name: string; edits: number }[] = [];
  for await (const page of sweepRange(desk, desk.runtime.fleetKeys.names, `${kind}:`)) {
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
  desk: Desk,
  kind: RegisteredKind,
  query: ListQuery,
  describe: (entry: Entry) => Item | Promise<Item>,
): Promise<Page<Item>> {
  const { prefix } = validate(ListQuery, query);
  const start = prefix ? encode(checkSubject(prefix, 'prefix')) : '';
  const [{ entries, nextCursor }, roster] = await Promise.all([
    readRange(desk, desk.runtime.fleetKeys.names, `${kind}:${start}`, query),
    readRoster(desk),
  ]);
  const found = await Promise.all(
    entries.map((rest) => readEntry(desk, kind, decodeURIComponent(start + rest), roster)),
  );
  const items = await Promise.all(found.filter((entry) => entry !== undefined).map(describe));
  return { items, nextCursor, now: desk.runtime.now() };
}

export function liveReplicas({ declarations }: Entry): number {
  return declarations.reduce((total, { replicas }) => total + replicas.length, 0);
}
