// What bounds the limiter's speed, and the two cases that the peers suite leaves out.
import type { Suite } from '../lib/bench.js';
import { printTable } from '../lib/figures.js';
import type { ContenderName, Course } from '../race/field.js';
import { HOUR_MS } from '../race/races.js';
import { describe, Track } from '../race/track.js';

const OURS: ContenderName[] = ['Switchgear bucket', 'Switchgear window'];
const ALLOWED: Course = { limit: 1e8, windowMs: HOUR_MS, subjects: 10_000, inFlight: 256, spent: 1, allowed: true };

const CASES: { title: string; others: ContenderName[]; course: Course }[] = [
  { title: 'Beside a script that decides nothing', others: ['Floor: no logic'], course: ALLOWED },
  { title: 'Every subject new', others: ['Floor: no logic'], course: { ...ALLOWED, subjects: 1e6, spent: 0 } },
  {
    title: 'Refused, beside a peer that stops asking Redis',
    others: ['rate-limiter-flexible, refusing from memory'],
    course: { ...ALLOWED, limit: 1, spent: 2, allowed: false },
  },
];

const floor: Suite = async (bench) => {
  const redis = await bench.redis();
  const track = new Track(bench, redis.url, [redis]);
  for (const { title, others, course } of CASES.filter(({ title }) => bench.wants(title))) {
    const results = await track.race([...OURS, ...others, 'rate-limiter-flexible'], course);
    printTable(`${title}, 256 in flight`, results.map(describe));
  }
};

export default floor;
