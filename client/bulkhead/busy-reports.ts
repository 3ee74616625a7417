// Finding a bulkhead's busiest subjects.
//
// Each semaphore has its own Cluster slot, so no script can keep an index of them. Instead each replica reports the
// subjects that it has calls for, and an operator's read asks Redis about those.

import type { Reporter } from '../fleet/heartbeat.js';
import { PolicyQueue } from '../fleet/policy-queue.js';
import type { Connected } from '../fleet/runtime.js';
import { readHashes } from '../fleet/script.js';
import { scripts } from '../redis/scripts.generated.js';
import type { BulkheadPolicy } from './options.js';
import type { RequestTable } from './requests.js';

/** How many of one bulkhead's subjects the whole fleet reports, and the bounds on one replica's part of that. */
const FLEET_SUBJECTS = 8192;
const MIN_SUBJECTS = 16;
const MAX_SUBJECTS = 1000;
/** A dead replica's permits are held until their leases end. Its report lasts this much longer. */
const REPORT_GRACE_MS = 30_000;

interface Report {
  /** Each subject with how many of this replica's calls hold a permit or wait for one, most first. */
  subjects: [string, number][];
  /** No subject was left out. */
  complete: boolean;
}

/** Tells Redis which subjects of each bulkhead this replica has calls for. With none, it sends nothing. */
export class BusyReporter implements Reporter {
  readonly #queue = new PolicyQueue<BulkheadPolicy>((page) => Promise.all(page.map((policy) => this.#send(policy))));
  /** The bulkheads that have a report of this replica's in Redis, or are about to. */
  readonly #reported = new Set<BulkheadPolicy>();
  #subjects = new Map<BulkheadPolicy, Report['subjects']>();
  #maxSubjects = MAX_SUBJECTS;

  constructor(
    private readonly client: Connected,
    private readonly listBusy: () => readonly RequestTable[],
  ) {}

  startSecond(): void {
    this.#queue.startSecond();
  }

  report(fleetSize: number): Promise<void> {
    this.#maxSubjects = Math.max(MIN_SUBJECTS, Math.min(MAX_SUBJECTS, Math.floor(FLEET_SUBJECTS / fleetSize)));
    this.#subjects = new Map();
    for (const { policy, subject, size } of this.listBusy()) {
      if (subject === undefined) continue;
      const subjects = this.#subjects.get(policy) ?? [];
      subjects.push([subject, size]);
      this.#subjects.set(policy, subjects);
      this.#reported.add(policy);
    }
    for (const policy of this.#reported) this.#queue.add(policy);
    return this.#queue.run(fleetSize);
  }

  /** A client that closes has released its permits, so this withdraws its reports. */
  flush(fleetSize: number): Promise<void> {
    return this.report(fleetSize);
  }

  async #send(policy: BulkheadPolicy): Promise<void> {
    const { runtime, store } = this.client;
    const all = this.#subjects.get(policy);
    const report: Report | undefined = all && {
      subjects: all.sort(([, a], [, b]) => b - a).slice(0, this.#maxSubjects),
      complete: all.length <= this.#maxSubjects,
    };
    const keys = [runtime.fleetKeys.busy(policy.id), runtime.fleetKeys.busyExpiry(policy.id)];
    const ttlMs = policy.settings.leaseMs + REPORT_GRACE_MS;
    await store.call(scripts.fleetReportBusy, keys, 0, { id: runtime.id, report: JSON.stringify(report), ttlMs });
    if (!report) this.#reported.delete(policy);
  }
}

/** The subjects that replicas have reported, those with the most calls first. Some may be idle by now. */
export async function readReports(
  { runtime, store }: Connected,
  policy: string,
): Promise<{ subjects: string[]; complete: boolean }> {
  const [stored] = await readHashes(store, [runtime.fleetKeys.busy(policy)]);
  const reports = [...(stored?.values() ?? [])].map((text): Report => JSON.parse(text));
  const totals = new Map<string, number>();
  for (const { subjects } of reports) {
    for (const [subject, calls] of subjects) totals.set(subject, (totals.get(subject) ?? 0) + calls);
  }
  return {
    subjects: [...totals].sort(([, a], [, b]) => b - a).map(([subject]) => subject),
    complete: reports.every(({ complete }) => complete),
  };
}
