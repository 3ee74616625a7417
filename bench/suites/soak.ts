// The heap through five minutes of mixed traffic from subjects that never repeat.
import type { Suite } from '../lib/bench.js';
import { printTable } from '../lib/figures.js';
import { printFlatness } from '../lib/heap.js';
import type { Service } from './soak.worker.js';

const [SECONDS, SAMPLES] = [300, 15];

const soak: Suite = async (bench) => {
  const { url } = await bench.redis();
  const service = await bench.worker<Service>(new URL('soak.worker.ts', import.meta.url), url);
  const step = (bench.settings.seconds ?? SECONDS) / SAMPLES;
  const rows = [];
  for (let sample = 1; sample <= SAMPLES; sample++) {
    const { subjects, served, failed, refused, mb } = await service.call('run', step);
    const requests = { Served: served, Failed: failed, Refused: refused };
    rows.push({ Seconds: sample * step, Subjects: subjects, ...requests, 'Heap MB': mb });
  }
  printTable('Requests through a limiter, a bulkhead and a breaker', rows);
  printFlatness(rows.map((row) => row['Heap MB']));
};

export default soak;
