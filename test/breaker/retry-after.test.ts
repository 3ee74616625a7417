import { describe, expect, test } from 'vitest';
import { rawRedis, sharedStores, stores } from '../support/gear.js';
import { fail, rush, stateOf, succeed } from './calls.js';
import { setUp } from './support.js';

const OBEYING = { maxRetryAfterMs: 60_000, openMs: 5000, consistency: 'strict' };
const answer = (retryAfter, status = 429) => new Response(null, { status, headers: { 'retry-after': retryAfter } });
const waitOf = async (breaker) => (await breaker.status()).retryAfterMs;

describe.each(stores)('on $name', (store) => {
  test.each([
    ['a 429', () => answer('2'), 2000],
    ['a 503, up to the option', () => answer('99999999999999999999999', 503), 60_000],
    ["a client's error", () => Promise.reject(Object.assign(new Error('no'), { response: answer('7') })), 7000],
    ['no 500', () => answer('2', 500), 0],
    ['no header that says 0', () => answer('0'), 0],
    ['no header that is not a time', () => answer('soon'), 0],
  ])('opens for the Retry-After of %s', async (_, call, waitMs) => {
    const { breaker } = await setUp(store, OBEYING);
    await breaker.execute(call).catch(() => {});
    expect(await breaker.status()).toMatchObject({ state: waitMs ? 'open' : 'closed', retryAfterMs: waitMs });
  });

  test('a circuit that only a Retry-After opened closes when the wait ends', async () => {
    const { breaker, clock, story } = await setUp(store, OBEYING);
    await breaker.execute(() => answer('1'));
    clock.advance(999);
    expect(await succeed(breaker)).toBe('CIRCUIT_OPEN');
    clock.advance(1);
    expect((await rush(breaker, 10)).map(({ probe }) => probe)).toEqual(Array(10).fill(false));
    expect(story()).toEqual(['closed > open: retry-after', 'open > closed: open-elapsed']);
  });

  test('without the option, it is one more failure', async () => {
    const { breaker } = await setUp(store);
    await breaker.execute(() => answer('60'));
    expect(await breaker.status()).toMatchObject({ state: 'closed', consecutiveFailures: 1 });
  });

  test('a late answer lengthens the open period, and none shortens it', async () => {
    const { breaker, clock, story } = await setUp(store, { ...OBEYING, trip: { consecutiveFailures: 1 } });
    const [first, longer, shorter] = await rush(breaker, 3);
    const since = clock();
    await first.failure(answer('1'));
    expect(await waitOf(breaker)).toBe(5000);
    clock.advance(1000);
    await longer.failure(answer('30'));
    await shorter.failure(answer('10'));
    expect(await breaker.status()).toMatchObject({ retryAfterMs: 30_000, since, lastTrip: { cause: 'retry-after' } });
    expect(story()).toEqual(['closed > open: consecutive-failures']);

    clock.advance(30_000);
    expect(await stateOf(breaker)).toBe('half-open');
    await breaker.execute(() => answer('20'));
    expect(await waitOf(breaker)).toBe(20_000);
    clock.advance(20_000);
    await fail(breaker);
    expect(await waitOf(breaker)).toBe(5000);
  });
});

describe.each(sharedStores)('a fleet on $name', (store) => {
  test('one answer stops that subject on every replica, even one that lacks the option', async () => {
    const { breaker, join, clock } = await setUp(store, { ...OBEYING, minimumReplicas: 2 });
    const other = (await join({ consistency: 'strict' })).breaker;
    await succeed(other.for('a'));
    await breaker.for('a').execute(() => answer('2'));
    expect([await succeed(other.for('a')), await succeed(other.for('b'))]).toEqual(['CIRCUIT_OPEN', 'ran']);
    clock.advance(2000);
    expect(await stateOf(other.for('a'))).toBe('closed');
  });

  test('a subject whose wait has ended is not listed or counted as open', async () => {
    const { breaker, clock, gear, operator } = await setUp(store, OBEYING);
    const admin = await operator();
    await Promise.all(Array.from({ length: 20 }, (_, subject) => breaker.for(subject).execute(() => answer('60'))));
    await gear.flush();
    expect((await admin.list()).items).toMatchObject([{ openSubjects: 20 }]);
    clock.advance(60_000);
    expect((await admin.subjects('b')).items).toEqual([]);
    expect((await admin.list()).items).toMatchObject([{ openSubjects: 0 }]);
  });

  test("a late answer does not excuse the probes that follow an operator's timed trip", async () => {
    const { breaker, clock, operator } = await setUp(store, OBEYING);
    const late = await breaker.acquire();
    await (await operator()).trip('b', { forMs: 500 });
    clock.advance(500);
    await late.failure(answer('1'));
    clock.advance(1000);
    expect(await stateOf(breaker)).toBe('half-open');
  });

  test("an operator's hold is left alone, and a patch changes the limit", async () => {
    const { breaker, operator, gear } = await setUp(store, OBEYING);
    const admin = await operator();
    const [duringTrip, duringBypass] = await rush(breaker, 2);
    await admin.trip('b', { forMs: 500 });
    await duringTrip.failure(answer('30'));
    expect(await waitOf(breaker)).toBe(500);
    await admin.bypass('b');
    await duringBypass.failure(answer('30'));
    expect(await stateOf(breaker)).toBe('closed');

    await admin.reset('b');
    expect((await admin.patch('b', { options: { maxRetryAfterMs: 3000 } })).options.maxRetryAfterMs).toBe(3000);
    await gear.ready();
    await breaker.execute(() => answer('30'));
    expect(await waitOf(breaker)).toBe(3000);
  });

  test('answers that come close together lengthen the open period, and leave one entry in the history', async () => {
    const { breaker, clock, operator } = await setUp(store, OBEYING);
    for (const permit of await rush(breaker, 30)) {
      clock.advance(5);
      await permit.failure(answer('30'));
    }
    expect(await waitOf(breaker)).toBe(30_000);
    expect((await (await operator()).get('b')).history).toMatchObject([{ from: 'closed', cause: 'retry-after' }]);
  });

  test('it counts though Redis lost the circuit while the call ran', async () => {
    const { breaker, key } = await setUp(store, OBEYING);
    const permit = await breaker.acquire();
    await rawRedis(await store.url()).del(key);
    await permit.failure(answer('30'));
    expect(await waitOf(breaker)).toBe(30_000);
  });

  test('in shadow it opens, and refuses nothing', async () => {
    const { breaker } = await setUp(store, { ...OBEYING, shadow: true });
    await breaker.execute(() => answer('2'));
    expect([await stateOf(breaker), await succeed(breaker)]).toEqual(['open', 'ran']);
  });
});
