// A bulkhead's state, in words.
import type { BulkheadInfo } from '../../../admin/schemas.js';
import type { Traffic } from '../data/traffic.js';
import { count, number, percent } from './format.js';
import { shareOf } from './shares.js';
import type { Status } from './status.js';

/** Where an adaptive cap may go. */
export function boundsText({ options, maxConcurrent }: BulkheadInfo): string {
  const [least, most] = [Number(options?.minConcurrent ?? 1), Number(maxConcurrent)];
  return least >= most ? `pinned at ${number(most)}` : `between ${number(least)} and ${number(most)}`;
}

/** The application may give a subject a cap of its own, so only waiting calls show that it is full. */
function subjectStatus({ active, queued }: BulkheadInfo): Status {
  const why = `${count(active, 'permit')} held, ${number(queued)} waiting`;
  if (queued > 0) return { tone: 'warn', label: 'Full', why };
  if (active > 0) return { tone: 'note', label: 'Busy', why };
  return { tone: 'idle', label: 'Nothing stored', why: 'Nothing is stored for this subject: it holds no permit' };
}

export function bulkheadStatus(info: BulkheadInfo, traffic?: Traffic): Status {
  const { subject, active, queued, limit: cap, busySubjects, queuedSubjects } = info;
  if (subject) return subjectStatus(info);
  const adaptive = info.options?.adaptive ? `. The cap is adaptive, ${boundsText(info)}` : '';
  const ownUse = `${number(active)} of ${count(cap ?? 0, 'permit')} held, ${number(queued)} waiting${adaptive}`;
  const subjectsUse = busySubjects
    ? `${count(busySubjects, 'subject is', 'subjects are')} busy, ${number(queuedSubjects)} with calls waiting`
    : undefined;
  const use = subjectsUse && active + queued === 0 ? { why: subjectsUse } : { why: ownUse, also: subjectsUse };
  const refused = shareOf(traffic, 'refused', 'granted');
  if (refused > 0) return { tone: 'bad', label: 'Refusing', ...use, next: `${percent(refused)} of calls are refused` };
  const full = cap !== null && active >= cap;
  if (full && (queued > 0 || cap === 0)) return { tone: 'warn', label: 'Full', ...use };
  if (queuedSubjects) return { tone: 'warn', label: `${number(queuedSubjects)} full`, ...use };
  return full ? { tone: 'note', label: 'Full', ...use } : { tone: 'ok', label: 'Has room', why: subjectsUse };
}
