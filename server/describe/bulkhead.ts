// A bulkhead's state, in words.
import type { BulkheadInfo, BusySubject, TenantLoad } from '../admin/schemas.js';
import { count, joinPresent, number, percent } from './format.js';
import { NOTHING_STORED, type RecentCalls, type Status, shareOf } from './status.js';

/** Where an adaptive cap may go. */
export function boundsText({ options, maxConcurrent }: BulkheadInfo): string {
  const [least, most] = [Number(options?.minConcurrent ?? 1), Number(maxConcurrent)];
  return least >= most ? `pinned at ${number(most)}` : `between ${number(least)} and ${number(most)}`;
}

/** Where a subject's cap comes from, unless it is the bulkhead's. */
export function capSourceText({ capFrom, plan }: Pick<BusySubject, 'capFrom' | 'plan'>): string | undefined {
  if (capFrom === 'plan') return `plan ${plan}`;
  return capFrom === 'call' ? 'its own cap' : undefined;
}

/** The cap to measure the permits against, if it is known. */
export const knownLimit = ({ limit, capFrom }: Pick<BusySubject, 'limit' | 'capFrom'>): number | null =>
  capFrom === 'unknown' ? null : limit;

export const unknownCapText = ({ limit }: BulkheadInfo): string =>
  `Its cap is known only while it has calls${limit === null ? '' : `. The usual cap is ${number(limit)}`}`;

/** Every call has a subject, as far as can be told, so the permits of calls without one would mislead. */
export function isBySubject({ subject, active, queued, busySubjects, options }: BulkheadInfo): boolean {
  return !subject && active + queued === 0 && (busySubjects > 0 || options?.plans !== undefined);
}

export const tenantText = (tenant: TenantLoad['tenant']): string => tenant ?? '(no tenant)';

export const NO_BUSY_SUBJECT = 'No subject is known to hold a permit or wait for one.';

export const TENANTS_LEFT_OUT = 'There are too many permits or tenants to count them all.';

/** The permits that are held, and the calls that wait. */
export function occupancyText(info: BulkheadInfo): string {
  const { subject, active, queued, options, subjectCalls, subjectsComplete } = info;
  if (isBySubject(info)) {
    const held = `${subjectsComplete ? '' : 'At least '}${count(subjectCalls.active, 'permit')} held by subjects`;
    return `${held}, ${number(subjectCalls.queued)} waiting`;
  }
  const waiting = `${number(queued)} waiting`;
  const limit = knownLimit(info);
  if (limit === null) {
    return joinPresent([`${count(active, 'permit')} held, ${waiting}`, subject && unknownCapText(info)], '. ');
  }
  const source = capSourceText(info);
  const held = `${number(active)} of ${count(limit, 'permit')} held${source ? ` (${source})` : ''}, ${waiting}`;
  return options?.adaptive ? `${held}. The cap is adaptive, ${boundsText(info)}` : held;
}

/** If a subject's cap is not known, only waiting calls show that it is full. */
export function isFull(info: BulkheadInfo): boolean {
  const limit = knownLimit(info);
  return limit === null ? Boolean(info.subject) && info.queued > 0 : info.active >= limit;
}

function subjectsText({ busySubjects, queuedSubjects, subjectsComplete }: BulkheadInfo): string | undefined {
  if (!busySubjects) return undefined;
  const busy = `${subjectsComplete ? '' : 'At least '}${count(busySubjects, 'subject is', 'subjects are')} busy`;
  return `${busy}, ${number(queuedSubjects)} with calls waiting`;
}

function subjectStatus(info: BulkheadInfo): Status {
  if (info.queued > 0) return { tone: 'warn', label: 'Full', why: occupancyText(info) };
  if (isFull(info)) return { tone: 'note', label: 'Full', why: occupancyText(info) };
  return info.active > 0 ? { tone: 'note', label: 'Busy', why: occupancyText(info) } : NOTHING_STORED;
}

export function bulkheadStatus(info: BulkheadInfo, recent?: RecentCalls): Status {
  const { subject, active, queued, limit, queuedSubjects } = info;
  if (subject) return subjectStatus(info);
  const subjects = subjectsText(info);
  const use = subjects && active + queued === 0 ? { why: subjects } : { why: occupancyText(info), also: subjects };
  const refused = shareOf(recent, 'refused', 'granted');
  if (refused > 0) return { tone: 'bad', label: 'Refusing', ...use, next: `${percent(refused)} of calls are refused` };
  if (isFull(info) && (queued > 0 || limit === 0)) return { tone: 'warn', label: 'Full', ...use };
  if (queuedSubjects) return { tone: 'warn', label: `${number(queuedSubjects)} full`, ...use };
  return isFull(info) ? { tone: 'note', label: 'Full', ...use } : { tone: 'ok', label: 'Has room', why: subjects };
}
