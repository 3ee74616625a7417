import { setImmediate as nextTurn } from 'node:timers/promises';
import { type AcquireOptions, pipeline, retry, timeout } from 'switchgear';
import { concurrencyLimit } from 'switchgear/web';
import { describe, expect, test } from 'vitest';
import { connect, connectFleet, rawRedis, recordEvents, stores } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { callLog, fair, settlesAt } from './support.js';

describe.each(stores)('on $name', ({ connect }) => {
  test.each<[string, AcquireOptions, AcquireOptions]>([
    ['a paid call', { priority: 0 }, { priority: 1 }],
    ["a small tenant's call", { tenant: 'heavy' }, { tenant: 'small' }],
  ])('under a flood, %s is never refused, and gets the next place', async (_, flood, favoured) => {
    const gear = await connect();
    const slots = gear.bulkhead('b', { ...fair, maxConcurrent: 3, maxQueue: 5 });
    await gear.ready();
    const { log, enter, release } = callLog();
    const running = ['x', 'y', 'z'];
    for (const name of running) await enter(slots, name, flood);

    for (let round = 0; round < 14; round++) {
      await Promise.all(Array.from({ length: 10 }, (_, n) => enter(slots, `flood-${round}-${n}`, flood)));
      await enter(slots, `favoured-${round}`, favoured);
      await Promise.all(Array.from({ length: 10 }, (_, n) => enter(slots, `late-${round}-${n}`, flood)));
      await release(running.shift() as string);
      await release(`favoured-${round}`);
      await nextTurn();
      running.push(log.at(-1) as string);
      expect(await slots.status()).toMatchObject({ active: 3, queued: 3 });
    }
    expect(log).toContain('flood-0-4 BULKHEAD_FULL');
  });

  test.each([1, 3])('under a cap of %i, a quiet tenant passes 60 calls of three busy ones', async (maxConcurrent) => {
    const slots = (await connect()).bulkhead('b', { ...fair, maxConcurrent });
    const served: string[] = [];
    const call = (tenant: string) => slots.execute(() => served.push(tenant), { tenant });
    await Promise.all([...'abc'.repeat(20), 'quiet'].map(call));
    expect(served.slice(0, 4)).toEqual(['a', 'b', 'c', 'quiet']);
  });

  test('tenants that make one call at a time take turns with one that has a backlog', async () => {
    const slots = (await connect()).bulkhead('b', { ...fair, maxConcurrent: 1 });
    const { log, enter, release, granted } = callLog();
    for (const name of ['a1', 'a2', 'a3', 'x1', 'y1']) await enter(slots, name, { tenant: name[0] });
    for (const name of ['a1', 'x1']) await release(name);
    await enter(slots, 'x2', { tenant: 'x' });
    for (const name of ['y1', 'a2', 'x2']) await release(name);
    await granted('a3');
    expect(log).toEqual(['a1', 'x1', 'y1', 'a2', 'x2', 'a3']);
  });

  test('a stream of new tenants keeps another waiting for about 1,000 grants at most', async () => {
    const slots = (await connect()).bulkhead('b', { ...fair, maxConcurrent: 1 });
    let [tenants, done] = [0, false];
    const old = Promise.all([0, 1].map(() => slots.execute(() => {}, { tenant: 'old' }))).then(() => (done = true));
    const stream = async () => {
      while (!done && tenants < 1100) await slots.execute(() => {}, { tenant: tenants++ });
    };
    await Promise.all([old, stream(), stream(), stream()]);
    expect(tenants).toBeGreaterThan(1000);
    expect(tenants).toBeLessThan(1010);
  });

  test('a pipeline passes on the priority and the tenant', async () => {
    const slots = (await connect()).bulkhead('b', { ...fair, maxConcurrent: 2 });
    const guarded = pipeline(timeout(60_000), retry(), slots);
    const [, held] = await Promise.all([slots.acquire({ tenant: 7 }), slots.acquire()]);
    const started: string[] = [];
    const calls = Object.entries({
      heavy: { tenant: '7' },
      small: { tenant: 8n },
      paid: { tenant: 7, priority: 1 },
    }).map(([name, options]) => guarded.execute(() => started.push(name), options));
    await settlesAt(slots, 2, 3);
    await held.release();
    await Promise.all(calls);
    expect(started).toEqual(['paid', 'small', 'heavy']);
  });

  test('under shadow a displaced call runs on, and is reported', async () => {
    const gear = await connect();
    const refusals = recordEvents(gear, 'refused');
    const slots = gear.bulkhead('b', { ...fair, maxConcurrent: 1, maxQueue: 1, shadow: true });
    const permits = [await slots.acquire(), await slots.acquire()];
    expect(refusals).toEqual([]);
    await slots.acquire({ priority: 1 });
    expect(refusals).toMatchObject([{ code: 'BULKHEAD_FULL', shadow: true }]);
    expect(permits.map(({ signal }) => signal.aborted)).toEqual([false, false]);
    await settlesAt(slots, 1, 1);
  });

  test('without the option, priority and tenant change nothing', async () => {
    const slots = (await connect()).bulkhead('b', { maxConcurrent: 1, maxQueue: 1 });
    const { log, enter, release, granted } = callLog();
    for (const [priority, name] of ['a', 'b', 'c'].entries()) await enter(slots, name, { priority, tenant: name });
    await release('a');
    await granted('b');
    expect(log).toEqual(['a', 'c BULKHEAD_FULL', 'b']);
  });
});

test('concurrencyLimit passes on the priority and the tenant', async () => {
  const bulkhead = (await connect()).bulkhead('b', { ...fair, maxConcurrent: 2, maxQueue: 3 });
  const limit = concurrencyLimit({
    bulkhead,
    priority: async (request) => (request.headers.has('paid') ? 1 : undefined),
    tenant: (request) => request.headers.get('tenant'),
  });
  const started: string[] = [];
  const send = async (name: string, headers: Record<string, string>) => {
    const handle = limit.wrap(() => {
      started.push(name);
      return new Response(null, { status: 204 });
    });
    return (await handle(new Request('http://localhost/', { headers }))).status;
  };
  const [, held] = await Promise.all([bulkhead.acquire({ tenant: 'heavy' }), bulkhead.acquire()]);
  const answers = ['heavy', 'displaced'].map((name) => send(name, { tenant: 'heavy' }));
  await settlesAt(bulkhead, 2, 2);
  answers.push(send('small', { tenant: 'small' }), send('paid', { paid: 'yes' }));
  expect(await answers[1]).toBe(503);
  await held.release();
  expect(await Promise.all(answers)).toEqual([204, 503, 204, 204]);
  expect(started).toEqual(['paid', 'small', 'heavy']);
  expect(await send('too long', { tenant: 'x'.repeat(513) })).toBe(400);
});

test('bad options name their field', async () => {
  const gear = await connect({ redis: 'memory' });
  const slots = gear.bulkhead('b', { ...fair, maxConcurrent: 1 });
  expect(() => gear.bulkhead('c', { maxConcurrent: 1, order: 'lifo' })).toThrow(/order.*'fifo', 'fair'/);
  expect(() => concurrencyLimit({ bulkhead: slots, priority: 'high' })).toThrow(/priority/);
  await expect(slots.acquire({ priority: Number.NaN })).rejects.toMatchObject({ field: 'priority' });
  await expect(slots.execute(() => {}, { tenant: {} })).rejects.toMatchObject({ field: 'tenant' });
  await settlesAt(slots, 0, 0);
});

test.each([
  ['a tenant each', (n: number) => ({ tenant: n })],
  ['one tenant and a priority each', (n: number) => ({ tenant: 'one', priority: -n })],
])('decisions take no more commands with 10,000 waiters than with 1,000, given %s', async (_, claimOf) => {
  const redis = await ownRedis();
  const gears = await connectFleet(2, { redis: redis.url });

  /** The commands of three script calls: a refusal, a displacement and a hand-over. */
  async function commandsAt(waiters: number) {
    const options = { ...fair, maxConcurrent: 1, maxQueue: waiters };
    const [slots, flooded] = gears.map((gear) => gear.bulkhead(`b${waiters}`, options));
    const held = await slots.acquire(claimOf(0));
    for (let n = 0; n < waiters; n++) flooded.acquire(claimOf(n)).catch(() => {});
    await settlesAt(flooded, 1, waiters);

    const monitor = await rawRedis(redis.url).monitor();
    const scripts: { call: string; commands: string[][] }[] = [];
    monitor.on('monitor', (_, command, source) => {
      if (source !== 'lua') scripts.push({ call: command.join(), commands: [] });
      else if (command[1]?.includes(':bulkhead:{')) scripts.at(-1)?.commands.push(command);
    });
    await expect(slots.acquire({ priority: -1e9 })).rejects.toMatchObject({ code: 'BULKHEAD_FULL' });
    const paid = slots.acquire({ priority: 1 });
    await slots.status();
    await held.release();
    await paid;
    await redis.command('ECHO', 'done');
    await expect.poll(() => scripts.some(({ call }) => call.endsWith(',done'))).toBe(true);
    monitor.disconnect();
    const own = held.id.split('-')[0];
    return scripts.filter(({ call }) => call.includes(own) && /"(acquire|release)":/.test(call));
  }

  const [few, many] = [await commandsAt(1000), await commandsAt(10_000)];
  const counts = many.map(({ commands }) => commands.length);
  expect(counts).toHaveLength(3);
  // A poll of the waiter's own may share a call with the release.
  for (const [n, count] of counts.entries()) expect(count).toBeLessThanOrEqual(few[n].commands.length + 10);
  // Every other command is O(log n). A range is too, if it has a limit.
  const ranges = many.flatMap(({ commands }) => commands).filter(([name]) => name.startsWith('ZRANGE'));
  expect(ranges.filter((range) => !range.includes('LIMIT') && range[2] !== range[3])).toEqual([]);
});
