import { ConfigError } from '../core/errors.js';
import { checkName, validate } from '../core/validate.js';
import { policyId } from '../fleet/keys.js';
import { RedisFailure } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Desk } from './desk.js';
import { outcomeUnknown, unavailable } from './errors.js';
import { badCursor } from './ranges.js';
import { AuditQuery, type AuditRecord, DEFAULT_PAGE_SIZE, type Page } from './schemas.js';

const RECORDS_KEPT = 10_000;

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

const auditKeys = ({ runtime }: Desk): [string, string] => [
  runtime.keys.fleet('audit'),
  runtime.keys.fleet('audit-index'),
];

/** Records, applies, then records the result. Without the first record, nothing is changed. */
export async function audited<State>(desk: Desk, change: Change<State>): Promise<State> {
  const { action, kind, name, subject = null, body } = change;
  const { reason = null, ...request } = body;
  if (reason !== null && /\p{Surrogate}/u.test(reason)) throw new ConfigError('reason', 'must be well-formed Unicode');
  const policy = policyId(kind, name);
  const record: Stored = {
    ...{ at: desk.runtime.now(), actor: desk.actor, action, kind, name, subject, reason, request },
    ...{ before: change.summarise(change.before), after: null, outcome: 'pending', error: null },
  };
  const keys = auditKeys(desk);
  const [id] = await desk.store.call(scripts.fleetAuditBegin, keys, RECORDS_KEPT, {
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
    await desk.store
      .call(scripts.fleetAuditEnd, [keys[0]], 0, { id, policy, record: JSON.stringify(record) })
      .catch((err) => desk.runtime.events.log('warn', { err, id, ...record }, 'An audit record was left pending'));
  }
}

export function parseRecord(id: unknown, text: unknown): AuditRecord {
  return { id: Number(id), ...(JSON.parse(String(text)) as Stored) };
}

export async function readAudit(desk: Desk, query: AuditQuery): Promise<Page<AuditRecord>> {
  const { cursor, limit = DEFAULT_PAGE_SIZE, kind, name } = validate(AuditQuery, query);
  if (cursor !== undefined && !/^[1-9]\d{0,12}$/.test(cursor)) throw badCursor();
  if (name !== undefined && kind === undefined) throw new ConfigError('kind', 'is required with name');
  const reply = await desk.store.call(scripts.fleetReadAudit, auditKeys(desk), 0, {
    count: limit + 1,
    before: cursor && Number(cursor),
    policy: kind && policyId(kind, checkName(name)),
  });
  const items: AuditRecord[] = [];
  for (let i = 0; i < reply.length && items.length < limit; i += 2) items.push(parseRecord(reply[i], reply[i + 1]));
  return { items, nextCursor: reply.length > 2 * limit ? String(items.at(-1)?.id) : null, now: desk.runtime.now() };
}
