// A client process: one replica of an application, which runs every workload and obeys the runner.
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createSwitchgear } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { serve, workerArgs } from '../../support/worker.js';
import type { Call } from '../history.js';
import { openJournal } from '../journal.js';
import { seeded } from '../random.js';
import { clockFrom, RECOVERY_MS, TIMEOUT_MS } from '../time.js';
import type { Workload } from '../workload.js';
import { type Plant, plants } from './plant.js';
import { createRecorder } from './recorder.js';

export interface ClientArgs {
  client: number;
  seat: number;
  seed: number;
  url: string;
  origin: number;
  journal: string;
  workloads: string[];
  plant: Plant | undefined;
}

export type ClientMethods = typeof methods;

const ROUND_MS = 2000;

const { client, seat, seed, url, ...args } = workerArgs<ClientArgs>();
const now = clockFrom(args.origin);
const recorder = createRecorder(openJournal(args.journal), client, now);
const stopping = new AbortController();
setMaxListeners(0, stopping.signal);
let surgeUntil = 0;
let running: Promise<unknown> | undefined;

const modules = new Map<string, Workload>();
for (const name of args.workloads) modules.set(name, (await import(`../workloads/${name}.ts`)).default);

const gear = createSwitchgear({ redis: url, timeoutMs: TIMEOUT_MS, replica: `client-${client}` });
recorder.watch(gear);
let degraded = false;
gear.on('degraded', () => (degraded = true));
gear.on('recovered', () => (degraded = false));
if (args.plant) plants[args.plant](gear);

const workloads = new Map(
  [...modules].map(([name, workload]) => [
    name,
    workload({
      ...{ gear, client, seat, now },
      admin: createAdmin(gear),
      random: seeded(seed, client, name),
      round: () => `round-${Math.floor(now() / ROUND_MS)}`,
      surging: () => now() < surgeUntil,
      inOutage: () => degraded,
      sleep: (ms) => sleep(ms, undefined, { signal: stopping.signal }).catch(() => {}),
      record: recorder.recordFor(name),
    }),
  ]),
);

// Calls do not wait for it, so that a client's start is tested too.
recorder.noteReady(gear);

async function repeat(loop: () => Promise<unknown>) {
  while (!stopping.signal.aborted) await loop();
}

const methods = serve({
  start() {
    running = Promise.all([...workloads.values()].flatMap(({ loops }) => loops.map(repeat)));
  },
  surge(ms: number) {
    surgeUntil = now() + ms;
  },
  busyTags: recorder.busyTags,
  /** Starts no more calls, and waits for those under way. */
  async drain() {
    stopping.abort();
    await running;
    await recorder.idle();
  },
  async inspect({ workload, policy, subject }: Pick<Call, 'workload' | 'policy' | 'subject'>) {
    const deadline = now() + RECOVERY_MS;
    for (;;) {
      const reading = await workloads.get(workload)?.inspect?.(policy, subject);
      if (!reading || reading.settled || now() > deadline) return reading?.value;
      await sleep(200);
    }
  },
  close: () => gear.close(),
});
