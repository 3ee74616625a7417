import type { Switchgear } from 'switchgear';
import { until } from '../../support/until.js';
import type { Journal } from '../journal.js';
import type { WorkloadContext } from '../workload.js';

const TICK_MS = 10;
/** A tick that comes later than this counts as a stall. */
const STALL_MS = 30;

/** Writes a client's calls, events and stalls to its journal. */
export function createRecorder(journal: Journal, client: number, now: () => number) {
  const latestTags = new Map<string, string>();
  let [began, ended] = [0, 0];
  let tickedAt = now();

  function tick() {
    const at = now();
    if (at - tickedAt > STALL_MS) journal({ stall: { start: tickedAt, end: at } });
    tickedAt = at;
    return at;
  }
  setInterval(tick, TICK_MS).unref();

  const recordFor =
    (workload: string): WorkloadContext['record'] =>
    async (intent, call, describe) => {
      const id = began++;
      latestTags.set(intent.policy, `${intent.policy}:${intent.subject}`);
      journal({ began: id, call: { input: {}, ...intent, client, workload, start: now() } });
      try {
        const value = await call();
        // A tick here puts a stall on record before the call that it delayed, in case a kill comes next.
        journal({ ended: id, outcome: { end: tick(), result: describe?.(value) ?? {} } });
        return value;
      } catch (thrown) {
        const { code, name, message } = thrown as Error & { code?: string };
        journal({ ended: id, outcome: { end: tick(), error: { code: code ?? name, message } } });
        return undefined;
      } finally {
        ended++;
      }
    };

  return {
    recordFor,
    watch(gear: Switchgear) {
      for (const name of ['degraded', 'recovered', 'warning'] as const) {
        gear.on(name, (detail) => journal({ event: { name, at: now(), detail } }));
      }
    },
    /** Call it once every policy is declared. A client may be closed before it is ready. */
    noteReady(gear: Switchgear) {
      gear.ready().then(
        () => journal({ event: { name: 'ready', at: now(), detail: {} } }),
        (error) => error.code === 'CLOSED' || Promise.reject(error),
      );
    },
    /** The Cluster hash tag of each policy's latest call. */
    busyTags: () => [...latestTags.values()],
    idle: () => until(() => began === ended, 'every call to end'),
  };
}
