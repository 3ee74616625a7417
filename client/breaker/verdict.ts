/** Leave for a call to start. All the calls of a closed generation share one. */
export interface Ticket {
  readonly admitted: true;
  /** Absent when no circuit is to hear how the call ends. */
  readonly generation: string | undefined;
  readonly probe: string | undefined;
  readonly degraded: boolean;
}

export interface Denial {
  readonly admitted: false;
  readonly why: 'open' | 'held' | 'unavailable' | 'overloaded';
  readonly retryAfterMs: number | null;
}

export type Verdict = Ticket | Denial;

export function ticket(generation: string | undefined, probe?: string, degraded = false): Ticket {
  return { admitted: true, generation, probe, degraded };
}

export function denial(why: Denial['why'], retryAfterMs: number | null = null): Denial {
  return { admitted: false, why, retryAfterMs };
}
