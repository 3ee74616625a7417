import { setTimeout as sleep } from 'node:timers/promises';
import type { Topology } from './deployments/index.js';
import type { Deployment } from './deployments/node.js';
import { clientFaults, fleetFaults } from './faults/clients.js';
import type { Fault } from './faults/fault.js';
import { networkFaults } from './faults/network.js';
import { reshardingFaults } from './faults/resharding.js';
import { serverFaults } from './faults/server.js';
import type { Fleet } from './fleet.js';
import type { FaultRecord } from './history.js';
import { seeded } from './random.js';
import { SEATS } from './workload.js';

/** Faults of one track follow each other, and the tracks run side by side. `calmMs` comes before each fault. */
const TRACKS: { faults: Record<string, Fault>; calmMs: [number, number] }[] = [
  { faults: { ...networkFaults, ...serverFaults, ...reshardingFaults, ...fleetFaults }, calmMs: [200, 1200] },
  { faults: clientFaults, calmMs: [2000, 7000] },
];

export const FAULT_NAMES = TRACKS.flatMap(({ faults }) => Object.keys(faults));

export interface Plan {
  seed: number;
  topology: Topology;
  /** No fault begins after this long. */
  seconds: number;
  /** The faults to choose from. Default: all. */
  faults?: string[];
}

/** One track's faults, without end. Each comes up once before any comes again. */
export function* stepsOf({ seed, topology, faults: chosen = FAULT_NAMES }: Plan, track: number) {
  const { faults, calmMs } = TRACKS[track] as (typeof TRACKS)[number];
  const random = seeded(seed, topology, track);
  const deck = Object.entries(faults).filter(
    ([name, { on }]) => chosen.includes(name) && (!on || on.includes(topology)),
  );
  while (deck.length > 0) {
    for (const [name, fault] of random.shuffle(deck)) {
      const [ms, seat] = [random.between(...fault.ms), random.between(0, SEATS - 1)];
      yield { name, fault, ms, seat, calmMs: random.between(...calmMs), seed: random.between(0, 2 ** 31) };
    }
  }
}

/** Injects the plan's faults, and adds each to `records` as it begins. */
export async function runSchedule(
  plan: Plan,
  { deployment, fleet, now }: { deployment: Deployment; fleet: Fleet; now: () => number },
  records: FaultRecord[],
) {
  const end = now() + plan.seconds * 1000;

  async function runTrack(track: number) {
    for (const { name, fault, ms, seat, calmMs, seed } of stepsOf(plan, track)) {
      if (now() + calmMs > end) break;
      await sleep(calmMs);
      const random = seeded(seed);
      const node = random.pick(deployment.masters());
      const detail = name in clientFaults ? { ms, seat } : { ms, master: deployment.masters().indexOf(node) };
      const effects = { disrupts: !fault.harmless, losesWrites: fault.losesWrites === true, cuts: fault.cuts };
      const record = { name, start: now(), end: Infinity, ...effects, detail };
      records.push(record);
      await fault.inject({ deployment, fleet, node, seat, ms, random, note: (more) => Object.assign(detail, more) });
      record.end = now();
    }
  }

  // Every track ends before a failure is passed on, so that none starts a process after the clean-up.
  const tracks = await Promise.allSettled([...TRACKS.keys()].map(runTrack));
  for (const track of tracks) if (track.status === 'rejected') throw track.reason;
  await sleep(Math.max(0, end - now()));
}
