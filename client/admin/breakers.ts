import { bypass, history, inspect, reset, trip } from '../breaker/control.js';
import { type BreakerSettings, breakerKind } from '../breaker/options.js';
import { Strict } from '../core/schema.js';
import { validate } from '../core/validate.js';
import { audited } from './audit.js';
import { type Entry, findEntry } from './catalog.js';
import type { Desk } from './desk.js';
import { addMark, type Lapse, markedSubjects, settleMark } from './marks.js';
import { describePolicy, type Family } from './policy.js';
import {
  type BreakerDetail,
  type BreakerInfo,
  ChangeBody,
  type HeldSubject,
  type Page,
  PageQuery,
  TimedBody,
} from './schemas.js';
import { splitOptions } from './target.js';

export const breakers: Family<BreakerSettings> = {
  name: 'breaker',
  kind: breakerKind,
  withDefaults({ settings: { rules, strict, shadow, whenRedisDown } }) {
    const { openMs, maxOpenMs, probes, successesToClose, probeTimeoutMs, minimumReplicas, ...trip } = rules;
    const consistency = strict ? 'strict' : 'cached';
    const numbers = { openMs, maxOpenMs, probes, successesToClose, probeTimeoutMs, minimumReplicas };
    return { trip, ...numbers, consistency, shadow, whenRedisDown };
  },
};

export async function breakerInfo(desk: Desk, entry: Entry, subject?: string): Promise<BreakerInfo> {
  const { degraded: _, ...status } = await inspect(desk.runtime, { name: entry.name, subject });
  return { ...status, ...describePolicy(desk, breakers, entry).info };
}

export async function breakerDetail(desk: Desk, entry: Entry, subject?: string): Promise<BreakerDetail> {
  const [info, changes] = await Promise.all([
    breakerInfo(desk, entry, subject),
    history(desk.runtime, { name: entry.name, subject }),
  ]);
  return { ...info, history: changes };
}

export async function getBreaker(desk: Desk, name: string, options: unknown): Promise<BreakerDetail> {
  const [subject] = splitOptions(Strict({}), 'subject', options);
  return breakerDetail(desk, await findEntry(desk, 'breaker', name), subject);
}

export async function command(
  desk: Desk,
  action: 'trip' | 'bypass' | 'reset',
  name: string,
  options: unknown,
): Promise<BreakerDetail> {
  const [subject, body] = splitOptions(action === 'reset' ? ChangeBody : TimedBody, 'subject', options);
  const { runtime, actor } = desk;
  const entry = await findEntry(desk, 'breaker', name);
  const target = { name, subject };
  const marked = { policy: entry.id, what: 'hold', subject } as const;
  const lapse = async (): Promise<Lapse> => (await inspect(runtime, target)).hold?.expiresAt;

  return audited(desk, {
    ...{ action, kind: 'breaker', name, subject, body },
    before: await breakerDetail(desk, entry, subject),
    async apply() {
      if (action !== 'reset') await addMark(desk, marked);
      await { trip, bypass, reset }[action](runtime, target, { ...body, by: actor });
    },
    async conclude() {
      const [after] = await Promise.all([breakerDetail(desk, entry, subject), settleMark(desk, marked, lapse)]);
      return after;
    },
    summarise: ({ state, hold }) => ({ state, hold }),
  });
}

export async function listHolds(desk: Desk, name: string, query: PageQuery): Promise<Page<HeldSubject>> {
  validate(PageQuery, query);
  const { id } = await findEntry(desk, 'breaker', name);
  const { subjects, nextCursor } = await markedSubjects(desk, { policy: id, what: 'hold' }, query);
  const found = await Promise.all(
    subjects.map(async (subject) => {
      const { state, hold } = await inspect(desk.runtime, { name, subject });
      return hold ? [{ subject, state, hold }] : [];
    }),
  );
  return { items: found.flat(), nextCursor, now: desk.runtime.now() };
}
