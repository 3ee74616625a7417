import { randomBytes } from 'node:crypto';
import { Cluster, Redis } from 'ioredis';
import { createSwitchgear } from 'switchgear';
import { atTestEnd } from './concurrent.js';
import { clusterUrl, redisUrl } from './redis.js';

type Gear = ReturnType<typeof createSwitchgear>;
type Options = Partial<Parameters<typeof createSwitchgear>[0]>;

const CLUSTER_SCHEME = 'redis+cluster://';

export const uniqueNamespace = () => `t${randomBytes(6).toString('hex')}`;

/** A clock for the `clock` option that moves only when told to. */
export function testClock(startMs = 1_800_000_000_000) {
  let nowMs = startMs;
  return Object.assign(() => nowMs, {
    set(ms: number) {
      nowMs = ms;
    },
    advance(ms: number) {
      nowMs += ms;
    },
  });
}

/** A ready client on the shared Redis, in a namespace of its own, closed when the test ends. */
export async function connect(options: Options = {}) {
  // The long timeout keeps a loaded machine from being taken for an outage.
  const gear = createSwitchgear({ redis: redisUrl(), namespace: uniqueNamespace(), timeoutMs: 10_000, ...options });
  atTestEnd(() => gear.close());
  await gear.ready();
  return gear;
}

/** Several clients in one namespace, labelled `replica-0` and up. */
export function connectFleet(count: number, options: Options = {}) {
  const namespace = uniqueNamespace();
  return Promise.all(
    Array.from({ length: count }, (_, index) => connect({ namespace, replica: `replica-${index}`, ...options })),
  );
}

function open(url: string) {
  const client = url.startsWith(CLUSTER_SCHEME)
    ? new Cluster(url.slice(CLUSTER_SCHEME.length).split(','))
    : new Redis(url);
  client.on('error', () => {});
  return client;
}

/** A plain ioredis client, or a Cluster for a cluster URL, closed when the test ends. */
export function rawRedis(url = redisUrl()) {
  const client = open(url);
  atTestEnd(() => client.disconnect());
  return client;
}

/** Every key of a namespace, sorted, from every master. */
export async function keysOf(namespace: string, url = redisUrl()) {
  const client = open(url);
  try {
    await client.ping();
    const masters = client instanceof Cluster ? client.nodes('master') : [client];
    return (await Promise.all(masters.map((master) => master.keys(`${namespace}:*`)))).flat().sort();
  } finally {
    client.disconnect();
  }
}

/** An array that gains the payload of each such event as it is emitted. */
export function recordEvents(gear: Gear, name: Parameters<Gear['on']>[0]) {
  const events: unknown[] = [];
  gear.on(name, (event) => void events.push(event));
  return events;
}

function store(name: 'redis' | 'cluster' | 'memory', url: () => Promise<string>) {
  return {
    name,
    /** The value of the `redis` option. */
    url,
    connect: async (options: Options = {}) => connect({ redis: await url(), ...options }),
    connectFleet: async (count: number, options: Options = {}) =>
      connectFleet(count, { redis: await url(), ...options }),
  };
}

/** The stores that clients can share. */
export const sharedStores = [store('redis', async () => redisUrl()), store('cluster', clusterUrl)];

/** For `describe.each(stores)('on $name', ({ connect }) => ...)`. Clients on `memory` share nothing. */
export const stores = [...sharedStores, store('memory', async () => 'memory')];
