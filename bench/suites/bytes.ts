// What a subject costs in Redis's memory.
import type { Suite } from '../lib/bench.js';
import { printTable } from '../lib/figures.js';
import type { ContenderName } from '../race/field.js';
import { HOUR_MS } from '../race/races.js';
import { Track } from '../race/track.js';

/** Each contender, with the calls made for each subject. */
const CALLS: [ContenderName, number][] = [
  ['Switchgear bucket', 1],
  ['Switchgear window', 1],
  ['rate-limiter-flexible', 1],
  ['redis-gcra', 1],
  ['Switchgear log', 100],
  ['async-ratelimiter', 100],
];

const bytes: Suite = async (bench) => {
  const redis = await bench.redis();
  const track = new Track(bench, redis.url, [redis]);
  const rows = [];
  for (const [name, spent] of CALLS.filter(([name]) => bench.wants(name))) {
    const course = { limit: 1000, windowMs: HOUR_MS, subjects: 10_000, inFlight: 1, spent, allowed: true };
    const { keyBytes, addedBytes } = await track.weigh(name, course);
    rows.push({ Contender: name, Calls: spent, 'MEMORY USAGE': `${keyBytes}`, 'Growth of used_memory': addedBytes });
  }
  printTable('Bytes a subject, over 10,000 subjects', rows);
};

export default bytes;
