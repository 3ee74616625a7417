import { once } from 'node:events';
import { connect as connectSocket } from 'node:net';
import { PassThrough } from 'node:stream';
import { describe, expect, test, vi } from 'vitest';
import { connect } from '../support/gear.js';
import { frameworks, get, nodeFrameworks, Status, statuses } from './frameworks.js';

const occupancy = (bulkhead, active: number, queued = 0) =>
  expect.poll(() => bulkhead.status()).toMatchObject({ active, queued });

/** A lease and a wait so long that only a real release or cancellation frees a place within a test. */
const bulkheadOf = async (options) =>
  (await connect()).bulkhead('work', { leaseMs: 600_000, maxWaitMs: 600_000, ...options });

describe.each(frameworks)('concurrencyLimit in $name', ({ concurrencyLimit, serve, header }) => {
  async function guarded(options, respond: () => unknown = () => 'ok') {
    const bulkhead = await bulkheadOf({ maxConcurrent: 1, ...options });
    const handler = vi.fn(respond);
    const url = await serve({ use: [concurrencyLimit({ bulkhead })], routes: { '/': { handler } } });
    return { url, bulkhead, handler };
  }

  function openStream() {
    const stream = new PassThrough();
    stream.write('first ');
    return stream;
  }

  test('the permit is held until the body ends, and meanwhile others get a 503', async () => {
    const stream = openStream();
    const { url, bulkhead, handler } = await guarded({ maxQueue: 0 }, () => stream);
    const streaming = await get(url);
    const refused = await get(url);
    expect([refused.status, (await refused.json()).error.code]).toEqual([503, 'BULKHEAD_FULL']);
    expect(handler).toHaveBeenCalledTimes(1);
    stream.end('last');
    expect(await streaming.text()).toBe('first last');
    await occupancy(bulkhead, 0);
  });

  test('queued requests are served in turn', async () => {
    const { url, bulkhead, handler } = await guarded({});
    const permit = await bulkhead.acquire();
    const waiting = Promise.all([1, 2, 3].map(() => statuses(1, url)));
    await occupancy(bulkhead, 1, 3);
    expect(handler).not.toHaveBeenCalled();
    permit.release();
    expect((await waiting).flat()).toEqual([200, 200, 200]);
    await occupancy(bulkhead, 0);
  });

  test('a client that leaves the queue gives up its place, and its handler never runs', async () => {
    const { url, bulkhead, handler } = await guarded({});
    const permit = await bulkhead.acquire();
    const client = new AbortController();
    get(url, {}, { signal: client.signal }).catch(() => {});
    await occupancy(bulkhead, 1, 1);
    client.abort();
    await occupancy(bulkhead, 1, 0);
    permit.release();
    await occupancy(bulkhead, 0);
    expect(handler).not.toHaveBeenCalled();
  });

  test('a client that leaves mid-body frees its permit', async () => {
    const { url, bulkhead } = await guarded({}, openStream);
    const response = await get(url);
    await occupancy(bulkhead, 1);
    await response.body.cancel();
    await occupancy(bulkhead, 0);
  });

  test('an error, an empty body and a HEAD each free the permit', async () => {
    const { url, bulkhead, handler } = await guarded({});
    handler.mockRejectedValueOnce(new Error('broken')).mockReturnValueOnce(null);
    expect(await statuses(2, url)).toEqual([500, 200]);
    expect((await get(url, {}, { method: 'HEAD' })).status).toBe(200);
    await occupancy(bulkhead, 0);
  });

  test.each([
    [503, 1],
    [500, 4],
    [200, 4],
  ])('answers of %i leave an adaptive cap of 4 at %i', async (status, limit) => {
    const isOverload = vi.fn(() => undefined);
    const { url, bulkhead } = await guarded({ adaptive: true, maxConcurrent: 4, isOverload }, () => new Status(status));
    expect(await statuses(8, url)).toEqual(Array(8).fill(status));
    await expect.poll(() => bulkhead.status()).toMatchObject({ active: 0, limit });
    expect(isOverload.mock.calls.map(([{ value }]) => value.status)).toEqual(Array(8).fill(status));
  });

  test('a function gives each customer a bulkhead, and skip needs no permit', async () => {
    const bulkhead = await bulkheadOf({ maxConcurrent: 1, maxQueue: 0 });
    const limit = concurrencyLimit({
      bulkhead: async (request) => bulkhead.for(header('user')(request)),
      skip: (request) => header('internal')(request) === 'yes',
    });
    const url = await serve({ use: [limit] });
    await bulkhead.for('ann').acquire();
    const clients = [{ user: 'ann' }, { user: 'bob' }, { user: 'ann', internal: 'yes' }, {}];
    expect((await Promise.all(clients.map((headers) => statuses(1, url, headers)))).flat()).toEqual([
      503, 200, 200, 400,
    ]);
  });

  test.each([
    ['bulkhead', {}],
    ['bulkhead', { bulkhead: 'work' }],
    ['max', { bulkhead: () => {}, max: 10 }],
  ])('a bad %s is named at construction', (field, options) => {
    expect(() => concurrencyLimit(options)).toThrow(expect.objectContaining({ name: 'ConfigError', field }));
  });
});

test.each(nodeFrameworks)('in $name, a connection that closes frees its pipelined requests', async (framework) => {
  const bulkhead = await bulkheadOf({ maxConcurrent: 2 });
  const work = new PassThrough();
  const handler = () => once(work, 'finish').then(() => 'ok');
  const url = await framework.serve({ use: [framework.concurrencyLimit({ bulkhead })], routes: { '/': { handler } } });
  const socket = connectSocket(Number(new URL(url).port), '127.0.0.1');
  socket.write('GET / HTTP/1.1\r\nHost: test\r\n\r\n'.repeat(3));
  await occupancy(bulkhead, 2, 1);
  socket.destroy();
  await occupancy(bulkhead, 2, 0);
  work.end();
  await occupancy(bulkhead, 0);
});
