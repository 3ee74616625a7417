// The limiter on a Cluster of three masters, where only the calls for one slot can share a script call.
import type { Suite } from '../lib/bench.js';
import { figure, printTable, verdict } from '../lib/figures.js';
import { HOUR_MS } from '../race/races.js';
import { describe, type Result, Track } from '../race/track.js';

const CONTENDERS = ['rate-limiter-flexible on Cluster', 'Switchgear bucket', 'Switchgear window'] as const;
const CASES = [
  { title: '10,000 subjects', subjects: 10_000 },
  { title: 'One subject', subjects: 1 },
];

function compare(result: Result, peer: Result): Record<string, string | number> {
  const speed = result.callsPerSecond / peer.callsPerSecond;
  return { ...describe(result), 'Target: ahead': result === peer ? '' : `${figure(speed)}x: ${verdict(speed > 1)}` };
}

const cluster: Suite = async (bench) => {
  const { url, masters } = await bench.cluster();
  const track = new Track(bench, url, masters);
  for (const { title, subjects } of CASES.filter(({ title }) => bench.wants(title))) {
    const course = { limit: 1e8, windowMs: HOUR_MS, subjects, inFlight: 256, spent: 1, allowed: true };
    const results = await track.race(CONTENDERS, course);
    const rows = results.map((result) => compare(result, results[0] as Result));
    printTable(`${title}, 256 in flight, 3 masters`, rows);
  }
};

export default cluster;
