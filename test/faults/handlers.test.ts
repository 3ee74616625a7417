// What the client's own code throws while it handles a reply or a message. No input is known to cause that, so these
// tests use the store directly.
import { expect, onTestFinished, test, vi } from 'vitest';
import { Events } from '../../client/core/events.js';
import { Keys } from '../../client/redis/keys.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { Store } from '../../client/redis/store.js';
import { connect, rawRedis, uniqueNamespace } from '../support/gear.js';
import { redisUrl } from '../support/redis.js';
import { yearly } from './traffic.js';

const bug = new Error('a bug');
const throwBug = () => {
  throw bug;
};

async function openStore() {
  const keys = new Keys(uniqueNamespace());
  const logger = { debug: vi.fn(), info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const events = new Events(logger);
  const store = new Store({ redis: redisUrl(), keys, id: 'id', timeoutMs: 10_000, clock: undefined, events });
  onTestFinished(() => store.close());
  await store.subscriber.attempted;
  await expect.poll(() => store.isDown(keys.probe(0))).toBe(false);
  return { store, keys, logger };
}

test('a call whose reply handler throws fails with that error, and the rest of its batch is answered', async () => {
  const { store, keys } = await openStore();
  const call = (handle) =>
    new Promise((resolve, reject) => {
      const request = { script: scripts.fleetProbe, keys: [keys.probe(0)], spec: '0', encode: () => 0 };
      store.submit({ ...request, resolve: () => resolve(handle()), reject });
    }).catch((error) => error);
  expect(await Promise.all([call(() => 'before'), call(throwBug), call(() => 'after')])).toEqual([
    'before',
    bug,
    'after',
  ]);
});

test('a take whose reply handler throws rejects with that error, and the takes around it are answered', async () => {
  const gear = await connect();
  const limiter = gear.limiter('api', yearly(5));
  await gear.ready();
  const { submit } = Store.prototype;
  const spy = vi.spyOn(Store.prototype, 'submit').mockImplementation(function (call) {
    if (call.keys[0].includes('spoilt')) Object.assign(call, { resolve: throwBug, resolvePacked: throwBug });
    submit.call(this, call);
  });
  onTestFinished(() => spy.mockRestore());
  const takes = ['before', 'spoilt', 'after'].map((subject) => limiter.take(subject).catch((error) => error));
  const [before, spoilt, after] = await Promise.all(takes);
  expect(spoilt).toBe(bug);
  expect([before, after]).toMatchObject(Array(2).fill({ allowed: true, remaining: 4, degraded: false }));
});

test('what a message listener throws is logged as an error, and other listeners still get the message', async () => {
  const { store, keys, logger } = await openStore();
  const heard = [];
  store.on('message', throwBug).on('message', (message) => heard.push(message));
  const redis = rawRedis();
  for (const text of ['{', 'null', '{"type":"config"}']) await redis.publish(keys.channel(0), text);
  await expect.poll(() => heard).toEqual([{ type: 'config' }]);
  expect(logger.error.mock.calls).toEqual([[{ err: bug }, 'A message listener failed']]);
});
