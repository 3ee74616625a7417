// A bulkhead's state, in words.
import type { BulkheadInfo } from '../admin/schemas.js';
import { count, number, percent } from './format.js';
import { NOTHING_STORED, type RecentCalls, type Status, shareOf } from './status.js';

/** Where an adaptive cap may go. */
export function boundsText({ options, maxConcurrent }: BulkheadInfo): string {
  const [least, most] = [Number(options?.minConcurrent ?? 1), Number(maxConcurrent)];
  return least >= most ? `pinned at ${number(most)}` : `between ${number(least)} and ${number(most)}`;
}

/** The permits that are held, and the calls that wait. */
export function occupancyText(info: BulkheadInfo): string {
  const { subject, active, queued, limit, options } = info;
  const waiting = `${number(queued)} waiting`;
  if (limit === null) return `${count(active, 'permit')} held, ${waiting}`;
  // The application may give a subject a cap of its own, which the server does not know.
  if (subject && !options?.adaptive) {
    return `${count(active, 'permit')} held, ${waiting}. The usual cap is ${number(limit)}`;
  }
  const adaptive = options?.adaptive ? `. The cap is adaptive, ${boundsText(info)}` : '';
  return `${number(active)} of ${count(limit, 'permit')} held, ${waiting}${adaptive}`;
}

/** A subject may have a cap of its own, so only waiting calls show that it is full. */
export function isFull({ subject, active, queued, limit }: BulkheadInfo): boolean {
  return subject ? queued > 0 : limit !== null && active >= limit;
}

function subjectsText({ busySubjects, queuedSubjects, subjectsComplete }: BulkheadInfo): string | undefined {
  if (!busySubjects) return undefined;
  const busy = `${subjectsComplete ? '' : 'At least '}${count(busySubjects, 'subject is', 'subjects are')} busy`;
  return `${busy}, ${number(queuedSubjects)} with calls waiting`;
}

function subjectStatus(info: BulkheadInfo): Status {
  if (isFull(info)) return { tone: 'warn', label: 'Full', why: occupancyText(info) };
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
