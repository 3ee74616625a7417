// The audit log: every change runs inside `audited`, and `readAudit` pages through the records.
import { ConfigError } from '../../client/core/errors.js';
import { checkName, checkSubject, validate } from '../../client/core/validate.js';
import { policyId } from '../../client/fleet/keys.js';
import { RedisFailure } from '../../client/redis/call.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { AdminContext } from './context.js';
import { failedAfterChange, outcomeUnknown, unavailable } from './errors.js';
import { badCursor } from './indexes.js';
import { AuditQuery, type AuditRecord, DEFAULT_PAGE_SIZE, type Page } from './schemas.js';

/** Past either bound, the actor with the most records loses its oldest. */
const LOG_BOUNDS = { kept: 20_000, keptOfActor: 10_000 };
/** Every wait for Redis is bounded, so a change that is still pending after this long has lost its author. */
const MAX_PENDING_MS = 60_000;
/** How many records one script call looks through when there is a filter. */
const RECORDS_SEARCHED = 1000;

type StoredRecord = Omit<AuditRecord, 'id'>;

/** A change that an operator asks for. It has been checked already. */
interface ChangeRequest extends Pick<AuditRecord, 'action' | 'kind' | 'name' | 'before'> {
  subject?: string | undefined;
  body: { reason?: string | undefined } & Record<string, unknown>;
}

/** The fields of its record that a change fills in as it goes. */
type Progress = Pick<AuditRecord, 'outcome' | 'before' | 'after'>;

interface Filter {
  matches(record: AuditRecord): boolean;
  /** Every record that matches has this in its JSON, in either case, so Redis can leave out the others. */
  text: string;
}

function auditKeys({ runtime }: AdminContext): string[] {
  return ['audit', 'audit-index', 'audit-order', 'audit-actors'].map((part) => runtime.keys.fleet(part));
}

/**
 * Writes a pending record, runs `change`, and then writes how it ended. If the first write fails, nothing is changed.
 *
 * If `change` has more to do after its write, it first sets `record.outcome` to `'applied'`, so that a later failure
 * is not reported as a failed change. It sets `record.after`, and also `record.before` if it met a newer state.
 */
export async function audited<Result>(
  context: AdminContext,
  { action, kind, name, subject, body, before }: ChangeRequest,
  change: (record: Progress) => Promise<Result>,
): Promise<Result> {
  const { reason = null, ...request } = body;
  if (reason?.isWellFormed() === false) throw new ConfigError('reason', 'must be well-formed Unicode');
  const record: StoredRecord = {
    at: context.runtime.now(),
    actor: context.actor,
    action,
    kind,
    name,
    subject: subject ?? null,
    reason,
    request,
    before,
    after: null,
    outcome: 'pending',
    error: null,
  };
  const id = await beginRecord(context, record);
  try {
    const result = await change(record);
    record.outcome = 'applied';
    return result;
  } catch (error) {
    record.error = (error as Error).message;
    if (record.outcome === 'applied') throw failedAfterChange(error);
    record.outcome = error instanceof RedisFailure && error.mayHaveRun ? 'unknown' : 'failed';
    throw record.outcome === 'unknown' ? outcomeUnknown('Redis did not answer the change', error) : unavailable(error);
  } finally {
    await endRecord(context, id, record);
  }
}

function recordArgs(record: StoredRecord): { policy: string; record: string } {
  return { policy: policyId(record.kind, record.name), record: JSON.stringify(record) };
}

async function beginRecord(context: AdminContext, record: StoredRecord): Promise<unknown> {
  const [id] = await context.store.call(scripts.fleetAuditBegin, auditKeys(context), LOG_BOUNDS, recordArgs(record));
  return id;
}

/** Never rejects: the operator must hear how the change itself ended. */
async function endRecord(context: AdminContext, id: unknown, record: StoredRecord): Promise<void> {
  const { runtime, store } = context;
  const log = runtime.keys.fleet('audit');
  try {
    const args = { id, ...recordArgs(record) };
    const [changes] = await store.call(scripts.fleetAuditEnd, [log, runtime.fleetKeys.meta], 0, args);
    runtime.heartbeat?.noteChanges(Number(changes));
  } catch (err) {
    runtime.events.log('warn', { err, id, ...record }, 'An audit record was left pending');
  }
}

export function parseRecord(id: unknown, text: unknown): AuditRecord {
  return { id: Number(id), ...(JSON.parse(String(text)) as StoredRecord) };
}

export async function readAudit(context: AdminContext, query: AuditQuery): Promise<Page<AuditRecord>> {
  const { cursor, limit = DEFAULT_PAGE_SIZE, kind, name, subject, actor, partial } = validate(AuditQuery, query);
  if (cursor !== undefined && !/^[1-9]\d{0,12}$/.test(cursor)) throw badCursor();
  if (!partial && name !== undefined && kind === undefined) throw new ConfigError('kind', 'is required with name');
  const policy = partial ? undefined : kind && policyId(kind, checkName(name));
  const filter = partial ? containing : equalTo;
  const filters: Filter[] = [];
  if (partial && kind !== undefined) filters.push(equalTo('kind', kind));
  if (partial && name !== undefined) filters.push(containing('name', checkSubject(name, 'name')));
  if (subject !== undefined) filters.push(filter('subject', checkSubject(subject)));
  if (actor !== undefined) filters.push(filter('actor', checkSubject(actor, 'actor')));

  const found = await findRecords(context, policy, filters, cursor ? Number(cursor) : undefined, limit + 1);
  const now = context.runtime.now();
  const items = found.slice(0, limit).map((record) => withTrueOutcome(record, now));
  return { items, nextCursor: found.length > limit ? String(items.at(-1)?.id) : null, now };
}

function equalTo(field: 'kind' | 'subject' | 'actor', value: string): Filter {
  return { matches: (record) => record[field] === value, text: `"${field}":${JSON.stringify(value)}` };
}

function containing(field: 'name' | 'subject' | 'actor', typed: string): Filter {
  const wanted = typed.trim().toLowerCase();
  return {
    matches: (record) => record[field]?.toLowerCase().includes(wanted) ?? false,
    text: JSON.stringify(wanted).slice(1, -1),
  };
}

/** Gives at least `wanted` records older than `cursor`, if there are so many. */
async function findRecords(
  context: AdminContext,
  policy: string | undefined,
  filters: Filter[],
  cursor: number | undefined,
  wanted: number,
): Promise<AuditRecord[]> {
  const count = filters.length > 0 ? RECORDS_SEARCHED : wanted;
  // Lua knows the case of ASCII letters only, so it is given the ASCII parts.
  const texts = filters.flatMap(({ text }) => text.match(/[ -~]+/g) ?? []).map((text) => text.toLowerCase());
  const found: AuditRecord[] = [];
  for (let before = cursor; found.length < wanted && before !== 0; ) {
    const args = { count, before, policy, texts };
    const [last, ...pairs] = await context.store.call(scripts.fleetReadAudit, auditKeys(context), 0, args);
    for (let i = 0; i < pairs.length; i += 2) {
      const record = parseRecord(pairs[i], pairs[i + 1]);
      if (filters.every(({ matches }) => matches(record))) found.push(record);
    }
    before = Number(last);
  }
  return found;
}

function withTrueOutcome(record: AuditRecord, now: number): AuditRecord {
  if (record.outcome !== 'pending' || now - record.at < MAX_PENDING_MS) return record;
  return { ...record, outcome: 'unknown', error: 'How the change ended was never recorded' };
}
