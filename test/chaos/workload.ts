import type { Switchgear } from 'switchgear';
import type { Admin } from 'switchgear/admin';
import type { Fields, Intent } from './history.js';
import type { Random } from './random.js';

/** How many clients run at once. */
export const SEATS = 3;

export interface WorkloadContext {
  gear: Switchgear;
  admin: Admin;
  random: Random;
  /** Unique to this process. */
  client: number;
  /** From 0 to `SEATS - 1`. A client that replaces another takes its seat. */
  seat: number;
  now(): number;
  /** A subject that all clients share for two seconds. A fresh one keeps what a fault excuses from hiding the rest. */
  round(): string;
  /** Whether the schedule is asking this client for heavy traffic. */
  surging(): boolean;
  /** Whether the client has emitted `degraded`, and not `recovered` since. */
  inOutage(): boolean;
  /** Ends early when the client is told to stop. */
  sleep(ms: number): Promise<void>;
  /** Makes a call, and records it with `describe` of its value. If it throws, records that and gives `undefined`. */
  record<Value>(
    intent: Intent,
    call: () => Promise<Value>,
    describe?: (value: Value) => Fields,
  ): Promise<Value | undefined>;
}

/** The default export of each file in `workloads/`. It declares its policies, and says how to use them. */
export type Workload = (context: WorkloadContext) => {
  /** Each function is called over and over, and is awaited, until the client stops. */
  loops: (() => Promise<unknown>)[];
  /** Reads Redis's final state for a subject that was called. It is asked again until `settled`, for a while. */
  inspect?(policy: string, subject: string): Promise<{ settled: boolean; value: Fields }>;
};

/** So long that nothing refills or ends during a run. */
export const YEAR_MS = 365 * 86_400_000;
