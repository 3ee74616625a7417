// What a circuit says to a call that asks to start.

import { type Denial, denial } from '../fleet/shared-policy.js';
import { type CircuitView, retryAfterMs } from './record.js';

/** Permission for a call to start. All the calls of a closed generation share one. */
export interface CircuitAdmission {
  /** Absent if the call's outcome is not to be reported. */
  readonly generation: string | undefined;
  /** The probe's id, if the call is one. */
  readonly probe: string | undefined;
  readonly degraded: boolean;
}

export type CircuitAnswer = CircuitAdmission | Denial;

export const isAdmission = (answer: CircuitAnswer): answer is CircuitAdmission => !('code' in answer);

export function admission(generation: string, probe: string | undefined, degraded: boolean): CircuitAdmission {
  return { generation, probe, degraded };
}

/** For a call that runs, but does not count toward the trip rule. */
export function uncountedAdmission(degraded: boolean): CircuitAdmission {
  return { generation: undefined, probe: undefined, degraded };
}

/** The answer to a call that is not a probe. */
export function answerOf(view: CircuitView, now: number, degraded = false): CircuitAnswer {
  if (view.state === 'closed') return admission(view.generation, undefined, degraded);
  return denial('CIRCUIT_OPEN', retryAfterMs(view, now), view.hold !== undefined, degraded);
}
