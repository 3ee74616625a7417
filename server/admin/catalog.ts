// Reads what the fleet has told Redis: which replicas are live, which policies they declare, and each policy's patch
// and counters. An action on a policy starts here, with `findPolicy`.
import { distance } from 'fastest-levenshtein';
import { LRUCache } from 'lru-cache';
import { checkName, checkSubject, validate } from '../../client/core/validate.js';
import { policyId, type RegisteredKind } from '../../client/fleet/keys.js';
import { fieldsInForce, type PatchField, parsePatch } from '../../client/fleet/patch.js';
import type { Profile } from '../../client/fleet/script.js';
import { encode } from '../../client/redis/keys.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { AdminContext } from './context.js';
import { NotFoundError } from './errors.js';
import { readAllPages, readRange } from './indexes.js';
import { ListQuery, type Page } from './schemas.js';

const MAX_SUGGESTIONS = 3;

interface LiveReplica extends Profile {
  id: string;
  lapsesAt: number;
}

/** The fleet at one moment. */
export interface Roster {
  /** Redis's own time, which heartbeats use even under an injected clock. */
  redisNow: number;
  /** Of the patches. */
  revision: number;
  /** Changes whenever a replica comes, goes or declares a policy. */
  membership: number;
  dataId: string;
  dataLostAt: number | null;
  /** The date of an export from before that loss, if it has been imported since. */
  restoredFrom: number | null;
  /** The live replicas, by id. */
  replicas: Map<string, LiveReplica>;
}

/** A patched option, with who set it, why and when. */
export interface SignedField extends PatchField {
  by: string | null;
  reason: string | null;
  at: number;
}

/** What the fleet's keys hold on one policy. */
export interface StoredPolicy {
  id: string;
  name: string;
  /** Those of live replicas, commonest first. If no replica is live, the last ones known. */
  declarations: { options: object; replicas: LiveReplica[] }[];
  /** The fields in force. */
  patch: SignedField[];
  /** The patch as it is stored, or `''`. A write compares this, to notice another writer. */
  patchText: string;
  counters: Record<string, number>;
}

/** One way in which a policy is declared. Some of its replicas may have gone. */
interface StoredDeclaration {
  optionsJson: string;
  replicaIds: string[];
}

/**
 * Declarations list every replica and seldom change, so Redis sends them only if their version is not the one kept
 * here. A version names its data set, so all the clients of a process can share the cache. Entries expire because a
 * failover can make a version repeat.
 */
const declarationCache = new LRUCache<string, { version: string; declarations: StoredDeclaration[] }>({
  ttl: 60_000,
  maxSize: 200_000,
  sizeCalculation: ({ declarations }) => declarations.reduce((size, { replicaIds }) => size + replicaIds.length, 10),
});

export async function readRoster({ runtime, store }: AdminContext): Promise<Roster> {
  const keys = runtime.fleetKeys;
  const reply = await store.call(scripts.fleetReadReplicas, [keys.meta, keys.replicas, keys.profiles]);
  const [redisNow, revision, membership, dataId, lostAt, restoredFrom, ...live] = reply;
  const replicas = new Map<string, LiveReplica>();
  for (let i = 0; i < live.length; i += 3) {
    const [id, lapsesAt, profile] = live.slice(i, i + 3) as [string, number, string];
    replicas.set(id, { ...JSON.parse(profile), id, lapsesAt });
  }
  const loss = { dataLostAt: lostAt || null, restoredFrom: restoredFrom || null };
  return { redisNow, revision, membership, dataId, ...loss, replicas } as Roster;
}

/** Gives `undefined` for a policy that nobody has declared or set anything on. */
export async function readPolicy(
  { runtime, store }: AdminContext,
  kind: RegisteredKind,
  name: string,
  roster: Roster | Promise<Roster>,
): Promise<StoredPolicy | undefined> {
  const id = policyId(kind, name);
  const { meta, names, marks, patches } = runtime.fleetKeys;
  const declarationsKey = runtime.fleetKeys.declarations(id);
  const keys = [meta, names, marks, patches, declarationsKey, runtime.fleetKeys.counters(id)];
  let cached = declarationCache.get(declarationsKey);
  const [reply, { replicas }] = await Promise.all([
    store.call(scripts.fleetReadPolicy, keys, 0, { policy: id, knownVersion: cached?.version }),
    roster,
  ]);
  if (reply.length === 0) return undefined;

  const [patchText, counters, version, ...declared] = reply.map(String) as [string, string, string, ...string[]];
  if (cached?.version !== version) {
    cached = { version, declarations: parseDeclarations(declared) };
    declarationCache.set(declarationsKey, cached);
  }
  const totals = Object.entries(JSON.parse(counters)).map(([counter, total]) => [counter, Number(total)]);
  return {
    id,
    name,
    declarations: rankDeclarations(cached.declarations, replicas),
    patch: fieldsInForce(parsePatch<SignedField>(patchText), runtime.now()),
    patchText,
    counters: Object.fromEntries(totals),
  };
}

function parseDeclarations(pairs: string[]): StoredDeclaration[] {
  const declarations: StoredDeclaration[] = [];
  for (let i = 0; i < pairs.length; i += 2) {
    const [optionsJson, ids] = pairs.slice(i, i + 2) as [string, string];
    declarations.push({ optionsJson, replicaIds: ids.split(' ') });
  }
  return declarations;
}

function rankDeclarations(stored: StoredDeclaration[], live: Roster['replicas']): StoredPolicy['declarations'] {
  const all = stored.map(({ optionsJson, replicaIds }) => ({
    optionsJson,
    replicas: replicaIds.flatMap((id) => live.get(id) ?? []),
  }));
  all.sort((a, b) => b.replicas.length - a.replicas.length || (a.optionsJson < b.optionsJson ? -1 : 1));
  const running = all.filter(({ replicas }) => replicas.length > 0);
  const shown = running.length > 0 ? running : all;
  return shown.map(({ optionsJson, replicas }) => ({ options: JSON.parse(optionsJson), replicas }));
}

export function countReplicas(declarations: StoredPolicy['declarations']): number {
  return declarations.reduce((total, { replicas }) => total + replicas.length, 0);
}

/** As `readPolicy`, for a name that an operator typed: an unknown one is a `NotFoundError`, with suggestions. */
export async function findPolicy(context: AdminContext, kind: RegisteredKind, name: string): Promise<StoredPolicy> {
  const policy = await readPolicy(context, kind, checkName(name), readRoster(context));
  if (policy) return policy;
  throw new NotFoundError(`${kind} named ${JSON.stringify(name)}`, await suggestNames(context, kind, name));
}

async function suggestNames(context: AdminContext, kind: RegisteredKind, typed: string): Promise<string[]> {
  const wanted = typed.toLowerCase();
  const maxEdits = Math.max(2, wanted.length / 4);
  const close: { name: string; edits: number }[] = [];
  for await (const names of readNames(context, kind)) {
    for (const name of names) {
      // The name itself may have been declared since it was looked for.
      if (name === typed) continue;
      const edits = distance(wanted, name.toLowerCase());
      if (edits <= maxEdits || name.toLowerCase().includes(wanted)) close.push({ name, edits });
    }
  }
  close.sort((a, b) => a.edits - b.edits);
  return close.slice(0, MAX_SUGGESTIONS).map(({ name }) => name);
}

/** The name of every policy of one kind, a page at a time. */
export async function* readNames(context: AdminContext, kind: RegisteredKind): AsyncGenerator<string[]> {
  for await (const page of readAllPages(context, context.runtime.fleetKeys.names, `${kind}:`)) {
    yield page.map(decodeURIComponent);
  }
}

/** One page of a kind's policies, in the order of their encoded names. */
export async function listPolicies<Item>(
  context: AdminContext,
  kind: RegisteredKind,
  query: ListQuery,
  describe: (context: AdminContext, policy: StoredPolicy) => Item | Promise<Item>,
): Promise<Page<Item>> {
  const { prefix } = validate(ListQuery, query);
  const start = prefix ? encode(checkSubject(prefix, 'prefix')) : '';
  const [{ members, nextCursor }, roster] = await Promise.all([
    readRange(context, context.runtime.fleetKeys.names, `${kind}:${start}`, query),
    readRoster(context),
  ]);
  const names = members.map((rest) => decodeURIComponent(start + rest));
  const policies = await Promise.all(names.map((name) => readPolicy(context, kind, name, roster)));
  const items = await Promise.all(policies.flatMap((policy) => (policy ? [describe(context, policy)] : [])));
  return { items, nextCursor, now: context.runtime.now() };
}
