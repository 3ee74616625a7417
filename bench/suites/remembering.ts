// What it costs a healthy take to remember each subject's usage for an outage.
import type { Suite } from '../lib/bench.js';
import { figure, median, printTable } from '../lib/figures.js';
import type { Worker } from './remembering.worker.js';

const CASES = [
  { subjects: 1, inFlight: 256 },
  { subjects: 10_000, inFlight: 256 },
  { subjects: 10_000, inFlight: 1 },
  { subjects: 1_000_000, inFlight: 256 },
];
/** Many short turns in one process, since the difference is smaller than the drift of the machine. */
const [TURNS_PER_ROUND, TURN_SECONDS] = [8, 0.1];

const remembering: Suite = async (bench) => {
  const { url } = await bench.redis();
  const rows = [];
  for (const { subjects, inFlight } of CASES) {
    const worker = await bench.worker<Worker>(new URL('remembering.worker.ts', import.meta.url));
    await worker.call('prepare', url, subjects);
    const pairs = [];
    for (let turn = 0; turn < bench.settings.rounds * TURNS_PER_ROUND; turn++) {
      const run = (remembers: boolean) =>
        worker.call('run', remembers, inFlight, bench.settings.seconds ?? TURN_SECONDS);
      const [first, second] = [await run(turn % 2 === 0), await run(turn % 2 === 1)];
      pairs.push(turn % 2 === 0 ? { on: first, off: second } : { on: second, off: first });
    }
    await worker.call('finish');
    rows.push({
      Subjects: figure(subjects),
      'In flight': inFlight,
      'Calls/s': median(pairs.map(({ on }) => on.callsPerSecond)),
      'Calls lost': `${(100 - 100 * median(pairs.map(({ on, off }) => on.callsPerSecond / off.callsPerSecond))).toFixed(1)}%`,
      'Node µs/call': median(pairs.map(({ on }) => on.nodeUs)),
      'Of which remembering': median(pairs.map(({ on, off }) => on.nodeUs - off.nodeUs)),
    });
  }
  printTable('A token bucket, against the same process with remembering taken out', rows);
};

export default remembering;
