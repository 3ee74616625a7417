import type { BreakerInfo, BulkheadInfo, LimiterInfo } from '../../../admin/schemas.js';
import type { Traffic } from '../data/traffic.js';
import { breakerStatus } from './breaker-status.js';
import { bulkheadStatus } from './bulkhead-status.js';
import { percent } from './format.js';
import { patchStatus } from './patches.js';
import { NOTABLE_SHARE, shareOf } from './shares.js';

export interface Policies {
  breaker: BreakerInfo;
  limiter: LimiterInfo;
  bulkhead: BulkheadInfo;
}

export type Kind = keyof Policies;
export const KINDS = ['breaker', 'bulkhead', 'limiter'] as const;

/** Worst first. */
export const TONES = ['bad', 'warn', 'note', 'ok', 'idle'] as const;
export type Tone = (typeof TONES)[number];

/** How a policy is doing, in words. */
export interface Status {
  tone: Tone;
  label: string;
  why?: string | undefined;
  /** What happens next, with nobody acting. */
  next?: string | undefined;
  /** A second fact, about the policy's subjects. */
  also?: string | undefined;
  /** An operator's own words. */
  reason?: string | null | undefined;
}

export const needsAttention = ({ tone }: Status): boolean => tone === 'bad' || tone === 'warn';

function limiterStatus({ options }: LimiterInfo, traffic?: Traffic): Status {
  const refused = shareOf(traffic, 'refused', 'allowed');
  if (options?.shadow) {
    const wouldRefuse = shareOf(traffic, 'shadowRefused', 'allowed');
    if (wouldRefuse === 0) return { tone: 'ok', label: 'Shadow' };
    return { tone: 'note', label: 'Would limit', why: `${percent(wouldRefuse)} of calls would be limited` };
  }
  if (refused === 0) return { tone: 'ok', label: 'Enforcing' };
  const tone = refused >= NOTABLE_SHARE ? 'warn' : 'note';
  return { tone, label: 'Limiting', why: `${percent(refused)} of calls are refused` };
}

const JUDGES: { [K in Kind]: (info: Policies[K], traffic?: Traffic) => Status } = {
  breaker: breakerStatus,
  bulkhead: bulkheadStatus,
  limiter: limiterStatus,
};

/** Counters cover a whole policy, so one subject is judged without `traffic`. */
export function statusOf<K extends Kind>(kind: K, info: Policies[K], traffic?: Traffic): Status {
  const status = JUDGES[kind](info, traffic);
  if ('hold' in info && (info.hold || info.allSubjectsHold)) return status;
  if (info.declarations.some(({ patchIgnored }) => patchIgnored) && !needsAttention(status)) {
    return { tone: 'warn', label: 'Patch ignored', why: patchStatus(info).why };
  }
  if (info.replicas === 0) return { ...status, tone: 'idle', next: 'No live replica declares it' };
  if (!info.options?.shadow) return status;
  return { ...status, tone: needsAttention(status) ? 'note' : status.tone, next: 'Shadow mode lets calls through' };
}
