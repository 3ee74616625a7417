import type { TestRedis } from '../../test/support/redis.js';
import type { Bench, Worker } from '../lib/bench.js';
import type { Driven } from '../lib/drive.js';
import { medians } from '../lib/figures.js';
import { cpuUs, usedBytes } from '../lib/redis-info.js';
import { type ContenderName, type Course, SETTINGS } from './field.js';
import type { Runner } from './runner.worker.js';

export type Figures = Record<keyof Driven | 'redisUs', number>;
export type Result = Figures & { name: ContenderName; setting: string };

const ROUND_SECONDS = 0.4;
/** A new client undoes some of the JIT's work. */
const WARM_UP_SECONDS = 0.2;

/** A row of a table. */
export function describe(result: Result): Record<string, string | number> {
  return {
    Contender: result.name,
    Setting: result.setting,
    'Calls/s': result.callsPerSecond,
    'p50 µs': result.p50Us,
    'p99 µs': result.p99Us,
    'Redis µs/call': result.redisUs,
    'Node µs/call': result.nodeUs,
  };
}

/** Runs contenders against one Redis or Cluster, each in a process of its own so that none shapes another's JIT or heap. */
export class Track {
  readonly #runners = new Map<string, Worker<Runner>>();

  constructor(
    private readonly bench: Bench,
    private readonly url: string,
    private readonly servers: TestRedis[],
  ) {}

  /** Finds each contender's best setting, which also warms it up, and then has them take turns. */
  async race(names: readonly ContenderName[], course: Course): Promise<Result[]> {
    const entrants = [];
    for (const name of names) entrants.push({ name, setting: await this.#best(name, course), rounds: [] as Figures[] });
    for (let round = 0; round < this.bench.settings.rounds; round++) {
      for (const { name, setting, rounds } of entrants) rounds.push(await this.turn(name, setting, course));
    }
    return entrants.map(({ name, setting, rounds }) => ({ name, setting, ...medians(rounds) }));
  }

  /** One timed run on an empty Redis. */
  async turn(name: ContenderName, setting: string, course: Course): Promise<Figures> {
    const runner = await this.#prepare(name, setting, course);
    await runner.call('run', WARM_UP_SECONDS);
    const before = await cpuUs(...this.servers);
    const driven = await runner.call('run', this.bench.settings.seconds ?? ROUND_SECONDS);
    const redisUs = ((await cpuUs(...this.servers)) - before) / driven.calls;
    await runner.call('finish');
    return { ...driven, redisUs };
  }

  /** What a subject adds to Redis's memory, and what MEMORY USAGE gives for its keys. */
  async weigh(name: ContenderName, course: Course): Promise<{ addedBytes: number; keyBytes: number }> {
    const [setting] = SETTINGS[name] as [string];
    const [server] = this.servers as [TestRedis];
    await (await this.#prepare(name, setting, course)).call('finish');
    const full = await usedBytes(server);
    const keys = await server.command<string[]>('KEYS', `*user-${course.subjects - 1}*`);
    const sizes = await Promise.all(keys.map((key) => server.command<number>('MEMORY', 'USAGE', key, 'SAMPLES', 0)));
    await server.command('FLUSHALL');
    const addedBytes = (full - (await usedBytes(server))) / course.subjects;
    return { addedBytes, keyBytes: sizes.reduce((sum, size) => sum + size, 0) };
  }

  async #best(name: ContenderName, course: Course): Promise<string> {
    let best = { setting: '', callsPerSecond: 0 };
    for (const setting of SETTINGS[name]) {
      const { callsPerSecond } = await this.turn(name, setting, course);
      if (callsPerSecond > best.callsPerSecond) best = { setting, callsPerSecond };
    }
    return best.setting;
  }

  async #prepare(name: ContenderName, setting: string, course: Course): Promise<Worker<Runner>> {
    const key = `${name} ${setting}`;
    const runner = this.#runners.get(key) ?? (await this.bench.worker(new URL('runner.worker.ts', import.meta.url)));
    this.#runners.set(key, runner);
    await Promise.all(this.servers.map((server) => server.command('FLUSHALL')));
    await runner.call('prepare', name, { ...course, url: this.url, setting });
    return runner;
  }
}
