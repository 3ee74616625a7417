// Tells the fleet's log of outages (lua/breaker/log-outage.lua) what this replica has seen: the changes that its calls
// brought about, and the calls that it refused. On Cluster a circuit is in another slot than the log, so the log is
// written afterwards. An outage here is a circuit's, from its opening to its closing, and not Redis's.
// Each report holds the whole outage, so any one of them makes up for others that were lost.

import type { Reporter } from '../fleet/heartbeat.js';
import { policyId } from '../fleet/keys.js';
import { PacedQueue } from '../fleet/paced-queue.js';
import type { Connected, Runtime } from '../fleet/runtime.js';
import { RedisFailure } from '../redis/call.js';
import { isForeignValue } from '../redis/errors.js';
import { encode } from '../redis/keys.js';
import { scripts } from '../redis/scripts.generated.js';
import type { CircuitChange, CircuitOutage } from './record.js';
import type { Target } from './script.js';

const LOG_BOUNDS = { kept: 10_000, keptOfGroup: 1000, ttlMs: 7 * 24 * 3_600_000 };
/** The most outages that one client holds unsent. Past that, only breakers' own circuits are added. */
const MAX_UNSENT = 10_000;
/** About this many replicas report refused calls in one second. In a larger fleet, each does so less often. */
const REPORTERS_A_SECOND = 100;
/** Above any time or revision. */
const ID_CEILING = 10 ** 14 - 1;

/** An outage as the log stores it. In a report, the refused calls are those since the client's last report. */
export interface LoggedOutage extends CircuitOutage, Target {
  group: string;
  endedAt?: number | undefined;
  endCause?: string | undefined;
  refused: number;
  shadowRefused: number;
}

export const outageKeys = ({ keys }: Runtime): string[] => [keys.fleet('outages'), keys.fleet('outage-index')];

/** A breaker's own outages are kept apart from its subjects', so that many of those cannot push them out. */
export const outageGroup = (name: string, ofSubjects: boolean): string =>
  `${policyId('breaker', name)}:${ofSubjects ? 'subjects' : 'own'}`;

/** Newer outages sort first. */
export function outageId({ name, subject }: Target, { at, revision = 0 }: CircuitOutage): string {
  const descending = (value: number): string => String(ID_CEILING - Math.floor(value)).padStart(14, '0');
  return [descending(at), descending(revision), encode(name), encode(subject ?? '')].join(':');
}

function emptyReport({ name, subject }: Target, outage: CircuitOutage): LoggedOutage {
  return { ...outage, name, subject, group: outageGroup(name, subject !== undefined), refused: 0, shadowRefused: 0 };
}

export class OutageLog implements Reporter {
  /** By outage id. */
  readonly #unsent = new Map<string, LoggedOutage>();
  /** The ids of those with only refused calls to report, which wait for this replica's turn. */
  readonly #waiting = new Set<string>();
  readonly #queue = new PacedQueue<string>((ids) => Promise.all(ids.map((id) => this.#send(id))));
  /** Saves a refused call the making of an id. */
  readonly #ids = new WeakMap<CircuitOutage, string>();
  /** Starts at random, so that replicas which started together do not report together. */
  #seconds = Math.floor(Math.random() * 1000);

  constructor(private readonly client: Connected) {}

  /** Takes a change that this client brought about. */
  noteChange(target: Target, { outage, to, at, cause }: CircuitChange): void {
    if (outage === undefined) return;
    const id = outageId(target, outage);
    const report = this.#reportOf(id, target, outage);
    if (report === undefined) return;
    report.failedProbes = Math.max(report.failedProbes, outage.failedProbes);
    if (to === 'closed') Object.assign(report, { endedAt: at, endCause: cause });
    if (target.subject === undefined) this.#queue.addUrgent(id);
    else this.#queue.add(id);
  }

  countRefusal(target: Target, outage: CircuitOutage, isShadowed: boolean): void {
    let id = this.#ids.get(outage);
    if (id === undefined) {
      id = outageId(target, outage);
      this.#ids.set(outage, id);
    }
    const report = this.#reportOf(id, target, outage);
    if (report === undefined) return;
    if (isShadowed) report.shadowRefused++;
    else report.refused++;
    this.#waiting.add(id);
  }

  startSecond(fleetSize: number): void {
    this.#queue.startSecond();
    if (++this.#seconds % Math.ceil(fleetSize / REPORTERS_A_SECOND) !== 0) return;
    for (const id of this.#waiting) this.#queue.add(id);
    this.#waiting.clear();
  }

  report(fleetSize: number): Promise<void> {
    return this.#queue.run(fleetSize);
  }

  flush(fleetSize = 1): Promise<void> {
    for (const id of this.#unsent.keys()) this.#queue.addUrgent(id);
    return this.#queue.run(fleetSize);
  }

  #reportOf(id: string, target: Target, outage: CircuitOutage): LoggedOutage | undefined {
    let report = this.#unsent.get(id);
    if (report === undefined && (this.#unsent.size < MAX_UNSENT || target.subject === undefined)) {
      report = emptyReport(target, outage);
      this.#unsent.set(id, report);
    }
    return report;
  }

  async #send(id: string): Promise<void> {
    const { runtime, store } = this.client;
    const record = this.#unsent.get(id);
    if (record === undefined) return;
    this.#unsent.delete(id);
    try {
      await store.call(scripts.breakerLogOutage, outageKeys(runtime), LOG_BOUNDS, { id, record });
    } catch (error) {
      // A key that something else wrote would fail for ever.
      if (!(error instanceof RedisFailure) || isForeignValue(error.message)) return;
      // Counts that may have reached Redis are dropped, so that they are never added twice.
      this.#takeBack(id, error.mayHaveRun ? { ...record, refused: 0, shadowRefused: 0 } : record);
      throw error;
    }
  }

  #takeBack(id: string, failed: LoggedOutage): void {
    const newer = this.#unsent.get(id);
    this.#unsent.set(id, {
      ...failed,
      ...newer,
      failedProbes: Math.max(failed.failedProbes, newer?.failedProbes ?? 0),
      refused: failed.refused + (newer?.refused ?? 0),
      shadowRefused: failed.shadowRefused + (newer?.shadowRefused ?? 0),
    });
  }
}
