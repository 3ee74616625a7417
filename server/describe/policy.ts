// How a policy of any kind is doing. The CLI and the dashboard both start here.

import type { PolicyInfo } from '../admin/schemas.js';
import { breakerStatus } from './breaker.js';
import { bulkheadStatus } from './bulkhead.js';
import type { TimeFormat } from './format.js';
import { limiterStatus } from './limiter.js';
import { isPatchIgnored, patchStatus } from './patches.js';
import { type InfoByKind, type Kind, needsAttention, type RecentCalls, type Status } from './status.js';

const IN_SHADOW = 'Shadow mode lets calls through';
export const NO_REPLICA = 'No live replica declares it';

function statusOfKind(info: InfoByKind[Kind], time: TimeFormat, recent?: RecentCalls): Status {
  if ('state' in info) return breakerStatus(info, time, recent);
  if ('active' in info) return bulkheadStatus(info, recent);
  return limiterStatus(info, recent);
}

/** Counters cover a whole policy, so one subject is judged without `recent`. */
export function statusOf(info: InfoByKind[Kind], time: TimeFormat, recent?: RecentCalls): Status {
  const status = statusOfKind(info, time, recent);
  if ('state' in info && (info.hold || info.allSubjectsHold)) return status;
  if (isPatchIgnored(info) && !needsAttention(status)) {
    return { tone: 'warn', label: 'Patch ignored', why: patchStatus(info).why };
  }
  if (info.replicas === 0) return { ...status, tone: 'idle', next: NO_REPLICA };
  if (!info.options?.shadow) return status;
  return { ...status, tone: needsAttention(status) ? 'note' : status.tone, next: IN_SHADOW };
}

/** Every reason why a policy may not be enforced as it is set. Its status gives only the most pressing. */
export function caveatsOf(info: PolicyInfo): string[] {
  const caveats = [
    info.options?.shadow === true && IN_SHADOW,
    patchStatus(info).why,
    info.replicas === 0 && NO_REPLICA,
  ];
  return caveats.filter((caveat) => typeof caveat === 'string');
}
