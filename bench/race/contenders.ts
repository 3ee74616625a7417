import { createSwitchgear, type Decision, type LimiterOptions, type Switchgear } from 'switchgear';
import type { Caller } from '../lib/drive.js';
import * as peers from '../peers/index.js';
import type { Contender, ContenderName, TurnOptions } from './setup.js';

const work = async (): Promise<boolean> => true;

function isTrue(answer: unknown): boolean {
  if (answer instanceof Error) throw answer;
  return answer === true;
}

async function switchgear(url: string, declare: (gear: Switchgear) => Caller): Promise<Contender> {
  const gear = createSwitchgear({ redis: url });
  const caller = declare(gear);
  let outage: string | undefined;
  gear.on('degraded', ({ reason }) => {
    outage = reason;
  });
  await gear.ready();
  const close = async (): Promise<void> => {
    await gear.close();
    if (outage) throw new Error(`Switchgear was degraded: ${outage}`);
  };
  return { ...caller, close };
}

function limiter(url: string, options: LimiterOptions, plan?: string): Promise<Contender> {
  return switchgear(url, (gear) => {
    const api = gear.limiter('api', options);
    return {
      call: plan ? (subject) => api.take(subject, { plan }) : (subject) => api.take(subject),
      passed(answer) {
        if (answer instanceof Error) throw answer;
        if ((answer as Decision).degraded) throw new Error('A decision was degraded');
        return (answer as Decision).allowed;
      },
    };
  });
}

async function ioredis({ url, setting }: TurnOptions): Promise<InstanceType<typeof peers.Redis>> {
  const client = new peers.Redis(url, { enableAutoPipelining: setting === 'auto-pipelining', lazyConnect: true });
  await client.connect();
  return client;
}

/** One limiter, or the union of several. It rejects with its result, not an error, to refuse. */
async function flexible(entry: TurnOptions, prefixes: string[]): Promise<Contender> {
  const useRedisPackage = entry.setting === 'node-redis';
  const storeClient = useRedisPackage ? await peers.createClient({ url: entry.url }).connect() : await ioredis(entry);
  const options = { storeClient, useRedisPackage, points: entry.limit, duration: entry.windowMs / 1000 };
  const blocking = entry.setting === 'in-memory block' ? { inMemoryBlockOnConsumed: entry.limit } : {};
  const limiters = prefixes.map((keyPrefix) => new peers.RateLimiterRedis({ ...options, ...blocking, keyPrefix }));
  const limiter = limiters.length === 1 ? limiters[0] : new peers.RateLimiterUnion(...limiters);
  const yes = (): boolean => true;
  return { call: (subject) => limiter.consume(subject).then(yes), passed: isTrue, close: () => storeClient.quit() };
}

/** A bucket that refills slowly, so that its key lasts as a busy user's does. */
const bucketRule = ({ limit }: TurnOptions) =>
  ({ algorithm: 'token-bucket', limit: Math.ceil(limit / 1000), windowMs: 3_600_000, burst: limit }) as const;
const windowRule = ({ limit, windowMs }: TurnOptions) => ({ algorithm: 'fixed-window', limit, windowMs }) as const;

export const CONTENDERS: Record<ContenderName, (entry: TurnOptions) => Promise<Contender>> = {
  'Switchgear bucket': (entry) => limiter(entry.url, bucketRule(entry)),
  'Switchgear window': (entry) => limiter(entry.url, windowRule(entry)),
  'Switchgear cached bucket': (entry) => limiter(entry.url, { ...bucketRule(entry), consistency: 'cached' }),
  'Switchgear cached window': (entry) => limiter(entry.url, { ...windowRule(entry), consistency: 'cached' }),
  'Switchgear log': ({ url, limit, windowMs }) => limiter(url, { algorithm: 'sliding-log', limit, windowMs }),
  'Switchgear rules': (entry) => limiter(entry.url, { rules: { a: windowRule(entry), b: windowRule(entry) } }),

  /** A paid API: a bucket and a monthly quota, and each call names its customer's plan. */
  'Switchgear plan': (entry) => {
    const rules = {
      rate: bucketRule(entry),
      quota: { algorithm: 'fixed-window', limit: 1000, period: 'month' },
    } as const;
    return limiter(entry.url, { rules, plans: { pro: { quota: { limit: entry.limit } } } }, 'pro');
  },

  'Switchgear bulkhead': ({ url, limit, subjects }) =>
    switchgear(url, (gear) => {
      const slots = gear.bulkhead('api', { maxConcurrent: limit });
      const call = async (subject: string): Promise<boolean> => {
        const permit = await (subjects > 1 ? slots.for(subject) : slots).acquire();
        await permit.release();
        return true;
      };
      return { call, passed: isTrue };
    }),

  /** A bulkhead whose queue has room for every call in flight. */
  'Switchgear queue': ({ url, limit, inFlight }) =>
    switchgear(url, (gear) => {
      const slots = gear.bulkhead('api', { maxConcurrent: limit, maxQueue: inFlight });
      return { call: () => slots.execute(work), passed: isTrue };
    }),

  'Switchgear breaker': ({ url }) =>
    switchgear(url, (gear) => {
      const circuit = gear.breaker('api');
      return { call: () => circuit.execute(work), passed: isTrue };
    }),

  'rate-limiter-flexible': (entry) => flexible(entry, ['api']),
  'rate-limiter-flexible, refusing from memory': (entry) => flexible(entry, ['api']),
  'rate-limiter-flexible union': (entry) => flexible(entry, ['a', 'b']),

  async 'rate-limiter-flexible on Cluster'({ url, setting, limit, windowMs }) {
    const options = { enableAutoPipelining: setting === 'auto-pipelining', lazyConnect: true };
    const storeClient = new peers.Cluster(url.replace('redis+cluster://', '').split(','), options);
    await storeClient.connect();
    const limiter = new peers.RateLimiterRedis({ storeClient, points: limit, duration: windowMs / 1000 });
    const yes = (): boolean => true;
    return { call: (subject) => limiter.consume(subject).then(yes), passed: isTrue, close: () => storeClient.quit() };
  },

  async 'redis-gcra'(entry) {
    const redis = await ioredis(entry);
    const { limit: rate, windowMs: period, burst } = bucketRule(entry);
    const limiter = peers.gcra({ redis, keyPrefix: 'api', burst, rate, period });
    return {
      call: (key) => limiter.limit({ key }),
      passed: (answer) => isTrue(answer instanceof Error ? answer : !(answer as { limited: boolean }).limited),
      close: () => redis.quit(),
    };
  },

  async 'async-ratelimiter'(entry) {
    const db = await ioredis(entry);
    const limiter = new peers.AsyncRateLimiter({ db, max: entry.limit, duration: entry.windowMs, namespace: 'api' });
    return {
      call: (id) => limiter.get({ id }),
      passed: (answer) => isTrue(answer instanceof Error ? answer : (answer as { remaining: number }).remaining > 0),
      close: () => db.quit(),
    };
  },

  async 'redis-semaphore'(entry) {
    const redis = await ioredis(entry);
    const call = async (subject: string): Promise<boolean> => {
      const semaphore = new peers.Semaphore(redis, subject, entry.limit);
      await semaphore.acquire();
      await semaphore.release();
      return true;
    };
    return { call, passed: isTrue, close: () => redis.quit() };
  },

  async cockatiel({ setting }) {
    const { circuitBreaker, handleAll, ConsecutiveBreaker, SamplingBreaker } = peers.cockatiel;
    const breaker =
      setting === 'sampling' ? new SamplingBreaker({ threshold: 0.5, duration: 10_000 }) : new ConsecutiveBreaker(5);
    const circuit = circuitBreaker(handleAll, { halfOpenAfter: 30_000, breaker });
    return { call: () => circuit.execute(work), passed: isTrue, close: () => {} };
  },

  async opossum() {
    const circuit = new peers.Opossum(work, {
      timeout: false,
      rollingPercentilesEnabled: false,
      enableSnapshots: false,
    });
    return { call: () => circuit.fire(), passed: isTrue, close: () => circuit.shutdown() };
  },
};
