// Finding a bulkhead's busy subjects, and the caps that their calls give them.
//
// Each semaphore has its own Cluster slot, so no script can keep an index of them. Instead each replica reports the
// subjects that it has calls for, and an operator's read asks Redis about those.

import type { Reporter } from '../fleet/heartbeat.js';
import { PacedQueue } from '../fleet/paced-queue.js';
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

/** One subject on one replica. */
type SubjectRow = [
  subject: string,
  /** How many calls hold a permit or wait for one. */
  calls: number,
  /** When the oldest permit was granted. */
  heldSince: number | null,
  /** The cap in force, if the latest call gave the subject a plan or a cap of its own. */
  maxConcurrent?: number,
  /** The plan that the cap comes from. */
  plan?: string,
];

interface Report {
  subjects: SubjectRow[];
  /** No subject was left out. */
  complete: boolean;
}

/** Tells Redis which subjects of each bulkhead this replica has calls for. With none, it sends nothing. */
export class BusyReporter implements Reporter {
  readonly #queue = new PacedQueue<BulkheadPolicy>((page) => Promise.all(page.map((policy) => this.#send(policy))));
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
    for (const table of this.listBusy()) {
      const { policy, subject } = table;
      if (subject === undefined) continue;
      const subjects = this.#subjects.get(policy) ?? [];
      subjects.push(rowOf(subject, table));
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
      subjects: mostNotable(all, this.#maxSubjects),
      complete: all.length <= this.#maxSubjects,
    };
    const keys = [runtime.fleetKeys.busy(policy.id), runtime.fleetKeys.busyExpiry(policy.id)];
    const ttlMs = policy.settings.leaseMs + REPORT_GRACE_MS;
    await store.call(scripts.fleetReportBusy, keys, 0, { id: runtime.id, report: JSON.stringify(report), ttlMs });
    if (!report) this.#reported.delete(policy);
  }
}

function rowOf(subject: string, { size, holding, cap, limits }: RequestTable): SubjectRow {
  const heldSince = holding.first?.grantedAt ?? null;
  if (cap === undefined) return [subject, size, heldSince];
  if (cap.plan === undefined || cap.maxConcurrent !== undefined)
    return [subject, size, heldSince, limits.maxConcurrent];
  return [subject, size, heldSince, limits.maxConcurrent, cap.plan];
}

/** The busiest take half of the room. The rest goes to the oldest permits, since a stuck call may be its subject's only one. */
function mostNotable(rows: SubjectRow[], room: number): SubjectRow[] {
  if (rows.length <= room) return rows;
  const byCalls = rows.toSorted(([, a], [, b]) => b - a);
  const busiest = byCalls.splice(0, room >> 1);
  const byAge = byCalls.sort(([, , a], [, , b]) => (a ?? Number.MAX_VALUE) - (b ?? Number.MAX_VALUE));
  return busiest.concat(byAge.slice(0, room - busiest.length));
}

/** What the fleet has reported of one subject. It may be idle by now. */
export interface ReportedSubject {
  subject: string;
  calls: number;
  /** `Number.MAX_VALUE` if it held no permit. */
  heldSince: number;
  /** One for each replica. Without `maxConcurrent`, the cap is the bulkhead's. */
  caps: { maxConcurrent: number | undefined; plan: string | undefined }[];
}

export async function readReports(
  { runtime, store }: Connected,
  policy: string,
): Promise<{ subjects: Map<string, ReportedSubject>; complete: boolean }> {
  const [stored] = await readHashes(store, [runtime.fleetKeys.busy(policy)]);
  const reports = [...(stored?.values() ?? [])].map((text): Report => JSON.parse(text));
  const subjects = new Map<string, ReportedSubject>();
  for (const [subject, calls, heldSince, maxConcurrent, plan] of reports.flatMap((report) => report.subjects)) {
    const total = subjects.get(subject) ?? { subject, calls: 0, heldSince: Number.MAX_VALUE, caps: [] };
    total.calls += calls;
    total.heldSince = Math.min(total.heldSince, heldSince ?? Infinity);
    total.caps.push({ maxConcurrent, plan });
    subjects.set(subject, total);
  }
  return { subjects, complete: reports.every(({ complete }) => complete) };
}
