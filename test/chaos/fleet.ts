import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/until.js';
import type { ClientArgs } from './client/main.js';
import { type ClientProcess, startClient } from './client-process.js';
import type { Call, History } from './history.js';
import { SEATS } from './workload.js';

export type Fleet = ReturnType<typeof createFleet>;

interface FleetOptions extends Omit<ClientArgs, 'client' | 'seat' | 'journal'> {
  program: string;
  dir: string;
}

/** The client processes of one run. A client that has crashed is left out until a fault replaces it. */
export function createFleet({ program, dir, ...shared }: FleetOptions, now: () => number) {
  const everyone: ClientProcess[] = [];
  const seated: ClientProcess[] = [];
  const lastSteps: Promise<void>[] = [];
  const at = (seat: number) => seated[seat] as ClientProcess;
  const ignoreDeath = () => [];
  let started = 0;

  async function launch(seat: number) {
    const client = started++;
    const journal = join(dir, `client-${client}.jsonl`);
    const process = await startClient(program, { ...shared, client, seat, journal }, now);
    everyone.push(process);
    return process;
  }

  async function seat(index: number) {
    seated[index] = await launch(index);
    await at(index).call('start').catch(ignoreDeath);
  }

  /** Two tracks of the schedule may choose the same seat at once. */
  function inTurn(index: number, step: () => Promise<void>) {
    lastSteps[index] = Promise.resolve(lastSteps[index]).then(step);
    return lastSteps[index];
  }

  const calls = () => everyone.flatMap((client) => client.read().calls);

  return {
    start: () => Promise.all(Array.from({ length: SEATS }, (_, index) => seat(index))),
    replace: (index: number, how: 'kill' | 'close') =>
      inTurn(index, async () => {
        await at(index)[how]();
        await seat(index);
      }),
    pause: (index: number, ms: number) =>
      inTurn(index, async () => {
        at(index).signal('SIGSTOP');
        await sleep(ms);
        at(index).signal('SIGCONT');
      }),
    surge: (index: number, ms: number) => void at(index).call('surge', ms),
    /** From whichever client answers first, since one may be paused. */
    busyTags: () => Promise.any(seated.map((client) => client.call('busyTags'))).catch(ignoreDeath),
    drain: () => Promise.all(seated.map((client) => client.drain())),

    /** Has a new client read Redis's state for every subject that was called. */
    async inspect(): Promise<History['readings']> {
      const inspector = await launch(0);
      const called = new Map(calls().map((call) => [`${call.policy}:${call.subject}`, call]));
      async function read({ workload, policy, subject }: Call) {
        const ask = async () => {
          const value = await inspector.call('inspect', { workload, policy, subject });
          return !value?.degraded && (value ? [{ policy, subject, value }] : []);
        };
        return until(ask, `Redis's state of ${policy}:${subject}`);
      }
      return (await Promise.all([...called.values()].map(read))).flatMap((reading) => reading || []);
    },

    close: () => Promise.all(everyone.map((client) => client.close())),
    kill: () => Promise.all(everyone.map((client) => client.kill())),
    read() {
      const records = everyone.map((client) => client.read());
      return { calls: records.flatMap(({ calls }) => calls), clients: records.map(({ client }) => client) };
    },
  };
}
