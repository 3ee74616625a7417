import { setTimeout as sleep } from 'node:timers/promises';
import { createSwitchgear, isRefusal } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { expect } from 'vitest';
import { atTestEnd, poll } from '../support/concurrent.js';
import { connectFleet, recordEvents, uniqueNamespace } from '../support/gear.js';
import { until } from '../support/until.js';

const YEAR = 365 * 86_400_000;
const REPLICAS = 2;
const CALLERS = 3;
const QUOTA = 20;
const CAP = 2;

/** For faults that show only as silence: long enough that a loaded machine is not taken for one. */
export const SILENCE = { timeoutMs: 1500 };

/** A client that is not waited for, and the lines that it logs. */
export function open(options) {
  const lines = [];
  const log = (fields, message) => lines.push(JSON.stringify([fields, message]));
  const gear = createSwitchgear({
    namespace: uniqueNamespace(),
    timeoutMs: 10_000,
    ...options,
    logger: { debug: log, info: log, warn: log, error: log },
  });
  atTestEnd(() => gear.close());
  return { gear, lines };
}

export const yearly = (limit, more = {}) => ({ algorithm: 'fixed-window', limit, windowMs: YEAR, ...more });

function declare(gear) {
  return {
    gear,
    degraded: recordEvents(gear, 'degraded'),
    recovered: recordEvents(gear, 'recovered'),
    warnings: recordEvents(gear, 'warning'),
    ledger: gear.limiter('ledger', yearly(10, { whenRedisDown: 'deny' })),
    quota: gear.limiter('quota', yearly(QUOTA)),
    // The lease outlasts the test, so a permit that is gone was released and did not merely lapse.
    slots: gear.bulkhead('slots', { maxConcurrent: CAP, leaseMs: 300_000, maxWaitMs: 100 }),
    healthy: gear.breaker('healthy'),
    tripped: gear.breaker('tripped'),
  };
}

/**
 * Two replicas that call every kind of policy without pause until `finish`, which checks the promises that hold in
 * any fault. An unhandled rejection or an uncaught exception fails the run by itself.
 */
export async function startTraffic(options) {
  const replicas = (await connectFleet(REPLICAS, options)).map(declare);
  for (let round = 0; round < 2; round++) await Promise.all(replicas.map(({ gear }) => gear.ready()));
  await createAdmin(replicas[0].gear).breakers.trip('tripped');
  await Promise.all(replicas.map(({ tripped }) => tripped.status()));

  const seen = { rounds: 0, ledger: [], shared: 0, local: 0, holders: 0, mostHolders: 0, passedTrip: 0 };
  const refusalsOnly = (error) => {
    if (!isRefusal(error)) throw error;
  };

  async function round({ ledger, quota, slots, healthy, tripped }) {
    const subject = `call-${seen.rounds++}`;
    const [entry, turn, value, error] = await Promise.all([
      ledger.take(subject),
      quota.take('everyone'),
      healthy.execute(() => subject),
      healthy.execute(() => Promise.reject(Object.assign(new Error(subject), { status: 404 }))).catch((own) => own),
      tripped.execute(() => seen.passedTrip++).catch(refusalsOnly),
      slots.acquire().then(async (permit) => {
        const counted = permit.degraded ? 0 : 1;
        seen.holders += counted;
        seen.mostHolders = Math.max(seen.mostHolders, seen.holders);
        await sleep(1);
        seen.holders -= counted;
        await permit.release();
      }, refusalsOnly),
    ]);
    expect([value, error.message]).toEqual([subject, subject]);
    expect(entry.allowed).toBe(!entry.degraded);
    seen.ledger.push({ subject, allowed: entry.allowed });
    if (turn.allowed) seen[turn.degraded ? 'local' : 'shared']++;
  }

  let running = true;
  const callers = Promise.all(
    replicas.flatMap((replica) =>
      Array.from({ length: CALLERS }, async () => {
        while (running) await round(replica).then(() => sleep(5));
      }),
    ),
  );
  atTestEnd(async () => {
    running = false;
    await callers;
  });
  const keepGoing = (rounds = 30) => {
    const goal = seen.rounds + rounds;
    return Promise.race([callers, until(() => seen.rounds >= goal, 'more calls to settle')]);
  };
  const allHeard = async (event) => {
    await until(() => replicas.every((replica) => replica[event].length > 0), `every replica to be ${event}`);
    await keepGoing();
  };
  await keepGoing(2 * CALLERS * REPLICAS);

  return {
    replicas,
    seen,
    keepGoing,
    degraded: () => allHeard('degraded'),
    recovered: () => allHeard('recovered'),
    /** `dataKept: false` waives what Redis itself forgot: the last writes in a failover, or everything. */
    async finish({ outages = 1, dataKept = true } = {}) {
      await keepGoing();
      running = false;
      await callers;
      for (const { degraded, recovered } of replicas)
        expect([degraded.length, recovered.length]).toEqual([outages, outages]);

      const [{ ledger, slots }] = replicas;
      const peeks = await Promise.all(seen.ledger.map(({ subject }) => ledger.peek(subject)));
      const charges = peeks.map(({ remaining }, index) => ({ ...seen.ledger[index], charged: 10 - remaining }));
      expect(charges.filter(({ charged }) => charged > 1)).toEqual([]);
      expect(seen.local).toBeLessThanOrEqual(outages > 0 ? QUOTA : 0);
      if (!dataKept) return charges;

      expect(charges.filter(({ allowed, charged }) => allowed && charged === 0)).toEqual([]);
      expect(seen.shared).toBeLessThanOrEqual(QUOTA);
      expect(seen.mostHolders).toBeLessThanOrEqual(CAP);
      expect(seen.passedTrip).toBe(0);
      await poll(() => slots.status()).toMatchObject({ active: 0, queued: 0, degraded: false });
      return charges;
    },
  };
}
