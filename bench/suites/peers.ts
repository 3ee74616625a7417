// Switchgear beside the libraries that do the same work, on one Redis.
import type { Suite } from '../lib/bench.js';
import { figure, printTable, verdict } from '../lib/figures.js';
import { type Bar, drawChart } from '../race/chart.js';
import { isOurs } from '../race/field.js';
import { RACES, type Race } from '../race/races.js';
import { describe, type Result, Track } from '../race/track.js';

function compare({ title, target }: Race, ours: Result, peer: Result): Record<string, string | number> {
  const [speed, redisCpu] = [ours.callsPerSecond / peer.callsPerSecond, ours.redisUs / peer.redisUs];
  const asksRedis = peer.redisUs > 0.1;
  const wanted = target && `${target.speed}x${target.redisCpu ? ` at ${target.redisCpu}x the CPU` : ''}`;
  const met = target && speed >= target.speed && redisCpu <= (target.redisCpu ?? Infinity);
  return {
    Race: title,
    Contender: ours.name,
    'Fastest peer': peer.name,
    'Calls/s': `${figure(speed)}x`,
    'Redis CPU': asksRedis ? `${figure(redisCpu)}x` : '',
    Target: target ? `${wanted}: ${verdict(met === true)}` : '',
  };
}

const peers: Suite = async (bench) => {
  const redis = await bench.redis();
  const track = new Track(bench, redis.url, [redis]);
  const ratios = [];
  const bars: Bar[] = [];
  for (const race of RACES.filter(({ title }) => bench.wants(title))) {
    const results = await track.race(race.contenders, race.course);
    printTable(race.title, results.map(describe));
    const [peer] = results.filter(({ name }) => !isOurs(name)).sort((a, b) => b.callsPerSecond - a.callsPerSecond);
    ratios.push(...results.filter(({ name }) => isOurs(name)).map((ours) => compare(race, ours, peer as Result)));
    const isFirst = RACES.find(({ work }) => work === race.work) === race;
    if (isFirst) bars.push(...results.map((result) => ({ ...result, work: race.work })));
  }
  printTable('Against the fastest peer', ratios);
  if (bench.settings.chart) await drawChart(bars);
};

export default peers;
