// The form in which every state is told, and what the three kinds of policy have in common.
import type { BreakerInfo, BulkheadInfo, LimiterInfo } from '../admin/schemas.js';

export interface InfoByKind {
  breaker: BreakerInfo;
  limiter: LimiterInfo;
  bulkhead: BulkheadInfo;
}

export type Kind = keyof InfoByKind;
export const KINDS = ['breaker', 'bulkhead', 'limiter'] as const;

/** A policy, or one of its subjects. */
export interface Target {
  kind: Kind;
  name: string;
  subject?: string | null | undefined;
  member?: string | null | undefined;
  /** Every subject of a breaker. */
  allSubjects?: boolean | undefined;
}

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

export const worstFirst = (a: { status: Status }, b: { status: Status }): number =>
  TONES.indexOf(a.status.tone) - TONES.indexOf(b.status.tone);

/** In place of a state that would only be the default, and would hide a mistyped subject. */
export const NOTHING_STORED: Status = {
  tone: 'idle',
  label: 'Nothing stored',
  why: 'Nothing is stored for this subject',
  next: 'It has had no calls lately, or it is spelled differently. Capital letters count',
};

/** A policy's calls a second, by counter. It takes two readings to know them, so a single command has none. */
export interface RecentCalls {
  since: number;
  perSecond: Record<string, number>;
}

/** Refusing some calls is a limiter's job, and some calls always fail. Half of them is news. */
export const NOTABLE_SHARE = 0.5;

/** One counter's recent rate, as a fraction of its own and the other's together. */
export function shareOf(recent: RecentCalls | undefined, part: string, rest: string): number {
  const partRate = recent?.perSecond[part] ?? 0;
  const restRate = recent?.perSecond[rest] ?? 0;
  return partRate === 0 ? 0 : partRate / (partRate + restRate);
}
