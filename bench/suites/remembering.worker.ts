import { LastKnown } from '../../dist/client/limiter/local/last-known.js';
import { serve } from '../../test/support/worker.js';
import { drive, type Measurement, subjectsOf } from '../lib/drive.js';
import { CONTENDERS } from '../race/contenders.js';
import { HOUR_MS } from '../race/races.js';
import type { Contender } from '../race/setup.js';

let contender: Contender;
let subjects: string[];
let first = 0;

// The product has no switch for this, so the benchmark puts one in.
let remembers = true;
const { note } = LastKnown.prototype;
LastKnown.prototype.note = function (...args) {
  if (remembers) note.apply(this, args);
};

const methods = serve({
  async prepare(url: string, count: number): Promise<void> {
    const workload = { limit: 1e9, windowMs: HOUR_MS, subjects: count, inFlight: 256, spent: 0, allowed: true };
    contender = await CONTENDERS['Switchgear bucket']({ ...workload, url, setting: 'defaults' });
    subjects = subjectsOf(count);
    await methods.run(true, 256, 1);
  },

  async run(on: boolean, inFlight: number, seconds: number): Promise<Measurement> {
    remembers = on;
    const measurement = await drive(contender, { subjects, first, inFlight, expected: true, seconds });
    first += measurement.calls;
    return measurement;
  },

  async finish(): Promise<void> {
    await contender.close();
  },
});

export type Worker = typeof methods;
