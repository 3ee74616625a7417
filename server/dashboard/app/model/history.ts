// A circuit's history, as the page shows it.
import type { BreakerDetail, Transition } from '../../../admin/schemas.js';
import { isFailedProbe, isInProbeCycle } from '../../../cli/read-outage.js';
import { causeText, circuitBadge } from './breaker-status.js';
import { clockTime, count } from './format.js';
import type { Status } from './status.js';

export interface Episode {
  at: number;
  became: Status;
  text: string;
  reason: string | null;
}

function episodeOf(change: Transition): Episode {
  const { at, to, cause, reason } = change;
  const hold = cause === 'trip' || cause === 'bypass' ? cause : undefined;
  return { at, became: circuitBadge(to, hold), text: causeText(change), reason };
}

/** A run of probe cycles, newest first, as one episode. `total` counts also those that the history no longer holds. */
function folded(run: Transition[], total = 0): Episode[] {
  const failed = run.filter(isFailedProbe);
  const [newest, last, oldest] = [run[0], failed[0], failed.at(-1)];
  const times = Math.max(total, failed.length);
  if (!newest || !last || !oldest || times < 2) return run.map(episodeOf);
  const since = times === failed.length ? ` since ${clockTime(oldest.at)}` : '';
  const text = `${count(times, 'trial call')} failed${since}. The last: ${causeText(last)}`;
  return [...(newest === last ? [] : [episodeOf(newest)]), { ...episodeOf(last), text }];
}

/** Newest first. Probe cycles are folded together, and the trip that began the present outage is always there. */
export function episodesOf({ history, outage }: Pick<BreakerDetail, 'history' | 'outage'>): Episode[] {
  const episodes: Episode[] = [];
  let run: Transition[] = [];
  for (const change of history) {
    if (isInProbeCycle(change)) {
      run.push(change);
      continue;
    }
    episodes.push(...folded(run, episodes.length === 0 ? outage?.failedProbes : 0), episodeOf(change));
    run = [];
  }
  episodes.push(...folded(run, episodes.length === 0 ? outage?.failedProbes : 0));
  if (outage && history.every(({ at }) => at > outage.at)) {
    episodes.push({ at: outage.at, became: circuitBadge('open'), text: causeText(outage), reason: null });
  }
  return episodes;
}
