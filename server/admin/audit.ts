import { ConfigError } from '../../client/core/errors.js';
import { checkName, checkSubject, validate } from '../../client/core/validate.js';
import { policyId } from '../../client/fleet/keys.js';
import { RedisFailure } from '../../client/redis/call.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { AdminContext } from './context.js';
import { outcomeUnknown, unavailable } from './errors.js';
import { badCursor } from './ranges.js';
import { AuditQuery, type AuditRecord, DEFAULT_PAGE_SIZE, type Page } from './schemas.js';

const RECORDS_KEPT = 10_000;
/** Every wait for Redis is bounded, so a change that is still pending after this long has lost its author. */
const MAX_PENDING_MS = 60_000;
/** How many records one script call looks through for a subject or an actor. */
const RECORDS_SEARCHED = 1000;

type Stored = Omit<AuditRecord, 'id'>;

/** One operator's change, already validated. */
export interface Change<State> extends Pick<AuditRecord, 'action' | 'kind' | 'name'> {
  subject?: string | undefined;
  /** What was asked for. */
  body: { reason?: string | undefined } & Record<string, unknown>;
  /** Read again after `apply`, which may have met a newer state. */
  readonly before: State;
  apply(): Promise<unknown>;
  /** Runs once the change is made, and gives the new state. */
  conclude(): Promise<State>;
  /** The part of a state that the change is about. */
  summarise(state: State): Record<string, unknown>;
}

const auditKeys = ({ runtime }: AdminContext): [string, string] => [
  runtime.keys.fleet('audit'),
  runtime.keys.fleet('audit-index'),
];

/** Records, applies, then records the result. Without the first record, nothing is changed. */
export async function audited<State>(context: AdminContext, change: Change<State>): Promise<State> {
  const { action, kind, name, subject = null, body } = change;
  const { reason = null, ...request } = body;
  if (reason !== null && /\p{Surrogate}/u.test(reason)) throw new ConfigError('reason', 'must be well-formed Unicode');
  const policy = policyId(kind, name);
  const record: Stored = {
    ...{ at: context.runtime.now(), actor: context.actor, action, kind, name, subject, reason, request },
    ...{ before: change.summarise(change.before), after: null, outcome: 'pending', error: null },
  };
  const keys = auditKeys(context);
  const [id] = await context.store.call(scripts.fleetAuditBegin, keys, RECORDS_KEPT, {
    policy,
    record: JSON.stringify(record),
  });

  try {
    await change.apply();
    record.outcome = 'applied';
    record.before = change.summarise(change.before);
    const after = await change.conclude();
    record.after = change.summarise(after);
    return after;
  } catch (error) {
    record.error = (error as Error).message;
    if (record.outcome === 'applied') throw outcomeUnknown('The change was made, but Redis then failed', error);
    record.outcome = error instanceof RedisFailure && error.mayHaveRun ? 'unknown' : 'failed';
    throw record.outcome === 'unknown' ? outcomeUnknown('Redis did not answer the change', error) : unavailable(error);
  } finally {
    await context.store
      .call(scripts.fleetAuditEnd, [keys[0], context.runtime.fleetKeys.meta], 0, {
        id,
        policy,
        record: JSON.stringify(record),
      })
      .then(([changes]) => context.runtime.heartbeat?.noteChanges(Number(changes)))
      .catch((err) => context.runtime.events.log('warn', { err, id, ...record }, 'An audit record was left pending'));
  }
}

export function parseRecord(id: unknown, text: unknown): AuditRecord {
  return { id: Number(id), ...(JSON.parse(String(text)) as Stored) };
}

export async function readAudit(context: AdminContext, query: AuditQuery): Promise<Page<AuditRecord>> {
  const { cursor, limit = DEFAULT_PAGE_SIZE, kind, name, subject, actor } = validate(AuditQuery, query);
  if (cursor !== undefined && !/^[1-9]\d{0,12}$/.test(cursor)) throw badCursor();
  if (name !== undefined && kind === undefined) throw new ConfigError('kind', 'is required with name');
  const policy = kind && policyId(kind, checkName(name));
  const filters: Filter[] = [];
  if (subject !== undefined) filters.push(['subject', checkSubject(subject)]);
  if (actor !== undefined) filters.push(['actor', checkName(actor, 'actor')]);

  const found = await findRecords(context, policy, filters, cursor ? Number(cursor) : undefined, limit + 1);
  const now = context.runtime.now();
  const items = found.slice(0, limit).map((record) => withTrueOutcome(record, now));
  return { items, nextCursor: found.length > limit ? String(items.at(-1)?.id) : null, now };
}

type Filter = [field: 'subject' | 'actor', value: string];

/** Gives at least `wanted` records older than `cursor`, if there are so many. */
async function findRecords(
  context: AdminContext,
  policy: string | undefined,
  filters: Filter[],
  cursor: number | undefined,
  wanted: number,
): Promise<AuditRecord[]> {
  const count = filters.length > 0 ? RECORDS_SEARCHED : wanted;
  // Redis leaves out most records by their text. The same text could be in a request, so the fields are compared too.
  const texts = filters.map(([field, value]) => `"${field}":${JSON.stringify(value)}`);
  const found: AuditRecord[] = [];
  for (let before = cursor; found.length < wanted; ) {
    const reply = await context.store.call(scripts.fleetReadAudit, auditKeys(context), 0, {
      count,
      before,
      policy,
      texts,
    });
    for (let i = 0; i < reply.length; i += 2) {
      const record = reply[i + 1] === '' ? undefined : parseRecord(reply[i], reply[i + 1]);
      if (record && filters.every(([field, value]) => record[field] === value)) found.push(record);
    }
    if (reply.length < 2 * count) break;
    before = Number(reply.at(-2));
  }
  return found;
}

function withTrueOutcome(record: AuditRecord, now: number): AuditRecord {
  if (record.outcome !== 'pending' || now - record.at < MAX_PENDING_MS) return record;
  return { ...record, outcome: 'unknown', error: 'How the change ended was never recorded' };
}
