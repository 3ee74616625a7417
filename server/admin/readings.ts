// Reads every policy's figures for /metrics. A policy's `get` reads much more, and fails whole if one node is down.
import { LRUCache } from 'lru-cache';
import { indexKeys } from '../../client/breaker/script.js';
import type { BulkheadSettings } from '../../client/bulkhead/options.js';
import type { BreakerState } from '../../client/core/events.js';
import { policyId, type RegisteredKind } from '../../client/fleet/keys.js';
import { POLICY_TTL_MS, readHashes } from '../../client/fleet/script.js';
import { RedisFailure } from '../../client/redis/call.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { breakerInfo } from './breakers.js';
import { bulkheads, readCap, readLoad } from './bulkheads.js';
import { type Roster, readNames, readPolicy, readRoster } from './catalog.js';
import { readCircuit } from './circuits.js';
import type { AdminContext } from './context.js';
import { everyRunning } from './policy.js';
import { MAX_PAGE_SIZE } from './schemas.js';

const MAX_REMEMBERED_POLICIES = 100_000;
/** Longer than Prometheus's usual ranges. After it, a lower total is a new start. */
const REMEMBERED_MS = 3_600_000;

/** One policy's figures. What could not be read is absent. */
export interface Reading {
  readonly name: string;
  counters?: ReadonlyMap<string, string> | undefined;
  circuit?: { state: BreakerState; hold: { type: string } | null } | undefined;
  openSubjects?: number | undefined;
  load?: { active: number; queued: number } | undefined;
  limits?: BulkheadSettings | undefined;
  /** A bulkhead's cap in force. */
  cap?: number | undefined;
}

interface KindReadings {
  readings: Reading[];
  /** How many of them lack something because Redis did not answer. */
  incomplete: number;
}

export interface FleetReadings {
  /** Absent if the node that holds the fleet's keys is down. */
  roster: Roster | undefined;
  kinds: Record<RegisteredKind, KindReadings>;
}

/** Reads what it can. It fails only if Redis has given it nothing at all. */
export class FleetReader {
  /** Used while the fleet's keys cannot be read, since circuits and bulkheads on other nodes still can. */
  readonly #lastNames = new Map<RegisteredKind, string[]>();
  /** Bulkheads' declared limits. They are slow to work out, and change only with the fleet's declarations. */
  #limits = { version: '', byName: new Map<string, Reading['limits']>() };
  /** The totals that were last reported, by the key of their counters. */
  readonly #reported = new LRUCache<string, ReadonlyMap<string, string>>({
    max: MAX_REMEMBERED_POLICIES,
    ttl: REMEMBERED_MS,
  });

  constructor(private readonly context: AdminContext) {}

  async read(): Promise<FleetReadings> {
    const readingRoster = readRoster(this.context);
    const roster = await readingRoster.catch(ifRedisFailed);
    const [breaker, limiter, bulkhead, pipeline] = await Promise.all([
      this.#readKind('breaker', roster),
      this.#readKind('limiter', roster),
      this.#readKind('bulkhead', roster),
      this.#readKind('pipeline', roster),
    ]);
    const anyRead = breaker.readings.some(({ circuit }) => circuit) || bulkhead.readings.some(({ load }) => load);
    // This throws the cause.
    if (!roster && !anyRead) await readingRoster;
    return { roster, kinds: { breaker, limiter, bulkhead, pipeline } };
  }

  async #readKind(kind: RegisteredKind, roster: Roster | undefined): Promise<KindReadings> {
    const names = roster ? await this.#readNames(kind) : (this.#lastNames.get(kind) ?? []);
    const readings: Reading[] = names.map((name) => ({ name }));
    const incomplete = new Set<Reading>(roster ? [] : readings);
    // A page at a time, so that applications' calls do not wait behind a scrape.
    for (let start = 0; start < readings.length; start += MAX_PAGE_SIZE) {
      await this.#readPage(kind, readings.slice(start, start + MAX_PAGE_SIZE), roster, incomplete);
    }
    return { readings, incomplete: incomplete.size };
  }

  /** Fills in the readings. One read that fails does not stop the others. */
  async #readPage(
    kind: RegisteredKind,
    page: Reading[],
    roster: Roster | undefined,
    incomplete: Set<Reading>,
  ): Promise<void> {
    const { context } = this;
    const failed = (readings: Reading[], error: unknown): void => {
      ifRedisFailed(error);
      for (const reading of readings) incomplete.add(reading);
    };
    const each = (readings: Reading[], read: (reading: Reading) => Promise<void>): Promise<unknown> =>
      Promise.all(readings.map((reading) => read(reading).catch((error) => failed([reading], error))));

    const reads: Promise<unknown>[] = [];
    if (kind === 'breaker') reads.push(each(page, (reading) => addCircuit(context, reading)));
    if (kind === 'bulkhead') reads.push(each(page, (reading) => addLoad(context, reading)));
    if (roster) reads.push(this.#addCounters(kind, page));
    if (roster && kind === 'bulkhead') reads.push(each(page, (reading) => this.#addCap(reading, roster)));
    if (roster && kind === 'breaker') {
      const finding = findOpenIndexes(context, page);
      reads.push(finding.then((found) => each(found, (reading) => addOpenSubjects(context, reading, roster))));
    }
    await Promise.all(reads.map((read) => read.catch((error) => failed(page, error))));
  }

  /**
   * A failover can lose the latest counts. Prometheus takes any fall for a restart from 0, and counts the whole total
   * again. So a total that fell is put back, in Redis too, where counting goes on from it for every admin server.
   */
  async #addCounters(kind: RegisteredKind, page: Reading[]): Promise<void> {
    const { runtime, store } = this.context;
    const keys = page.map(({ name }) => runtime.fleetKeys.counters(policyId(kind, name)));
    const hashes = await readHashes(store, keys);
    const repairs: Promise<unknown>[] = [];
    for (const [index, reading] of page.entries()) {
      const key = keys[index] as string;
      const stored = hashes[index] ?? new Map<string, string>();
      const fallen = [...(this.#reported.get(key) ?? [])].filter(
        ([counter, total]) => Number(stored.get(counter) ?? 0) < Number(total),
      );
      reading.counters = fallen.length > 0 ? new Map([...stored, ...fallen]) : stored;
      this.#reported.set(key, reading.counters);
      if (fallen.length === 0) continue;
      const repair = store.call(
        scripts.fleetRaiseCounters,
        [key, runtime.fleetKeys.traffic(policyId(kind, reading.name))[0]],
        { policyTtlMs: POLICY_TTL_MS },
        Object.fromEntries(fallen),
      );
      // The next scrape tries again.
      repairs.push(repair.catch(ifRedisFailed));
    }
    await Promise.all(repairs);
  }

  async #addCap(reading: Reading, roster: Roster): Promise<void> {
    await this.#addLimits(reading, roster);
    reading.cap = reading.limits && (await readCap(this.context, { name: reading.name }, reading.limits));
  }

  async #addLimits(reading: Reading, roster: Roster): Promise<void> {
    const version = `${roster.dataId} ${roster.membership} ${roster.revision}`;
    if (version !== this.#limits.version) this.#limits = { version, byName: new Map() };
    const { byName } = this.#limits;
    reading.limits = byName.get(reading.name);
    if (reading.limits) return;
    const policy = await readPolicy(this.context, 'bulkhead', reading.name, roster);
    reading.limits = policy && everyRunning(bulkheads, policy)[0]?.settings;
    // A patch can lapse with no new revision.
    if (policy?.patch.length === 0) byName.set(reading.name, reading.limits);
  }

  async #readNames(kind: RegisteredKind): Promise<string[]> {
    const names: string[] = [];
    for await (const page of readNames(this.context, kind)) names.push(...page);
    this.#lastNames.set(kind, names);
    return names;
  }
}

function ifRedisFailed(error: unknown): undefined {
  if (!(error instanceof RedisFailure)) throw error;
}

async function addCircuit(context: AdminContext, reading: Reading): Promise<void> {
  reading.circuit = (await readCircuit(context, { name: reading.name })).status;
}

/** Gives the breakers whose indexes of open subjects are not empty. The others have none. */
async function findOpenIndexes({ runtime, store }: AdminContext, page: Reading[]): Promise<Reading[]> {
  const sizes = await store.call(
    scripts.fleetReadSizes,
    page.map(({ name }) => indexKeys(runtime, name)[0]),
  );
  for (const [index, reading] of page.entries()) if (sizes[index] === 0) reading.openSubjects = 0;
  return page.filter(({ openSubjects }) => openSubjects === undefined);
}

async function addOpenSubjects(context: AdminContext, reading: Reading, roster: Roster): Promise<void> {
  const policy = await readPolicy(context, 'breaker', reading.name, roster);
  reading.openSubjects = policy && (await breakerInfo(context, policy)).openSubjects;
}

async function addLoad(context: AdminContext, reading: Reading): Promise<void> {
  reading.load = await readLoad(context, { name: reading.name });
}
