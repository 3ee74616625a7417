import { type BreakerSettings, breakerKind } from '../../client/breaker/options.js';
import { describeHold } from '../../client/breaker/record.js';
import { ConfigError } from '../../client/core/errors.js';
import { Strict } from '../../client/core/options.js';
import { audited } from './audit.js';
import * as circuits from './breaker-calls.js';
import { applyCommand, applyToBreaker, concludeCommand, concludeForBreaker } from './breaker-holds.js';
import { countSubjects } from './breaker-subjects.js';
import { type Entry, findEntry } from './catalog.js';
import type { AdminContext } from './context.js';
import { type AdminKind, describePolicy } from './policy.js';
import { type BreakerChange, type BreakerDetail, type BreakerInfo, HoldBody, ResetBody } from './schemas.js';
import { splitOptions } from './target.js';

/** How many of a breaker's open subjects are checked against their records: in a list of breakers, and for one. */
const [LIST_SAMPLE, DETAIL_SAMPLE] = [8, 100];
const HISTORY_LENGTH = 100;

export const breakers: AdminKind<BreakerSettings> = {
  name: 'breaker',
  kind: breakerKind,
  withDefaults({ settings: { rules, maxRetryAfterMs, strict, shadow, whenRedisDown } }) {
    const { openMs, maxOpenMs, probes, successesToClose, probeTimeoutMs, minimumReplicas, ...trip } = rules;
    const consistency = strict ? 'strict' : 'cached';
    const numbers = { openMs, maxOpenMs, probes, successesToClose, probeTimeoutMs, minimumReplicas };
    return { trip, ...numbers, ...(maxRetryAfterMs && { maxRetryAfterMs }), consistency, shadow, whenRedisDown };
  },
};

export async function breakerInfo(context: AdminContext, entry: Entry): Promise<BreakerInfo> {
  const { history: _, ...info } = await describe(context, entry, undefined, 0, LIST_SAMPLE);
  return info;
}

export function breakerDetail(context: AdminContext, entry: Entry, subject?: string): Promise<BreakerDetail> {
  return describe(context, entry, subject, HISTORY_LENGTH, DETAIL_SAMPLE);
}

async function describe(
  context: AdminContext,
  entry: Entry,
  subject: string | undefined,
  historyLength: number,
  sampleSize: number,
): Promise<BreakerDetail> {
  const { name } = entry;
  const readingAll = circuits.inspectAll(context, name);
  const [all, { status, stored, outage, history }, { open, held, tripped }] = await Promise.all([
    readingAll,
    subject === undefined
      ? circuits.inspect(context, { name }, historyLength)
      : readingAll.then((record) => circuits.inspect(context, { name, subject }, historyLength, record)),
    countSubjects(context, name, sampleSize),
  ]);
  const { degraded: _, ...state } = status;
  return {
    ...state,
    ...describePolicy(context, breakers, entry).info,
    ...{ stored, outage, history },
    openSubjects: all.hold?.type === 'bypass' ? tripped : open,
    heldSubjects: held,
    allSubjectsHold: describeHold(all.hold),
  };
}

export async function getBreaker(context: AdminContext, name: string, options: unknown): Promise<BreakerDetail> {
  const [subject] = splitOptions(Strict({}), 'subject', options);
  return breakerDetail(context, await findEntry(context, 'breaker', name), subject);
}

export async function command(
  context: AdminContext,
  action: 'trip' | 'bypass' | 'reset',
  name: string,
  options: unknown,
): Promise<BreakerChange> {
  const [subject, body] = splitOptions(action === 'reset' ? ResetBody : HoldBody, 'subject', options);
  const { allSubjects = false, ...request } = body;
  if (allSubjects && subject !== undefined) throw new ConfigError('allSubjects', 'cannot be given with a subject');
  const entry = await findEntry(context, 'breaker', name);
  const change = { ...request, action, by: context.actor };
  const resetsSubjects = allSubjects && action === 'reset';
  let before = await breakerDetail(context, entry, subject);
  let result: Pick<BreakerChange, 'replacedHold' | 'clearedSubjectHolds'> = { replacedHold: null };

  const after = await audited(context, {
    ...{ action, kind: 'breaker', name, subject, body },
    get before() {
      return before;
    },
    async apply() {
      const replaced = await (subject === undefined
        ? applyToBreaker(context, name, change)
        : applyCommand(context, { name, subject }, change));
      result = { replacedHold: replaced.hold };
      if (replaced.hold || !before.hold?.allSubjects) before = { ...before, ...replaced };
    },
    async conclude() {
      const subjectsReset = resetsSubjects ? { action, reason: body.reason, by: context.actor } : undefined;
      if (subject === undefined) result = { ...result, ...(await concludeForBreaker(context, name, subjectsReset)) };
      else await concludeCommand(context, { name, subject });
      return breakerDetail(context, entry, subject);
    },
    summarise: ({ state, hold, openSubjects, heldSubjects }) =>
      resetsSubjects ? { state, hold, openSubjects, heldSubjects } : { state, hold },
  });
  return { ...after, ...result };
}
