import { describe, expect, test } from 'vitest';
import { stores } from '../support/gear.js';
import { fail, inTurn, rush, stateOf, succeed } from './calls.js';
import { redis, setUp, timeline } from './support.js';

const opened = (cause) => ({ state: 'open', lastTrip: { cause } });

describe.each(stores)('on $name', (store) => {
  const play = (trip, rows) => timeline(store, { trip }, rows);

  test('by default the fifth failure in a row opens the circuit for 30 s', () =>
    play(undefined, [
      { calls: 'ffff', state: 'closed', consecutiveFailures: 4 },
      { calls: 'f', ...opened('consecutive-failures'), retryAfterMs: 30_000 },
    ]));

  test('a success breaks a streak; an ignored call and time do not', () =>
    play({ consecutiveFailures: 3 }, [
      { at: 0, calls: 'ffs', consecutiveFailures: 0 },
      { at: 0, calls: 'fif', consecutiveFailures: 2, state: 'closed' },
      { at: 3_600_000, calls: 'f', state: 'open' },
    ]));

  test('failures in a window count across successes', () =>
    play({ failures: 3, windowMs: 1000 }, [
      { at: 0, calls: 'fsfs', state: 'closed', window: { calls: 4, failures: 2 } },
      { at: 999, calls: 'f', ...opened('failures'), window: { calls: 0, failures: 0 } },
    ]));

  test('a failure leaves the window at exactly windowMs', () =>
    play({ failures: 2, windowMs: 1000 }, [
      { at: 0, calls: 'f' },
      { at: 999, window: { failures: 1 } },
      { at: 1000, calls: 'f', state: 'closed', window: { failures: 1 } },
    ]));

  test('calls leave the window a tenth at a time', () =>
    play({ failures: 9, windowMs: 1000 }, [
      { at: 0, calls: 'f' },
      { at: 99, calls: 'f' },
      { at: 100, calls: 'f', window: { failures: 3 } },
      { at: 1000, window: { failures: 1 } },
      { at: 1099, window: { failures: 1 } },
      { at: 1100, window: { failures: 0 } },
    ]));

  test('a steady stream keeps ten buckets', () =>
    play(
      { failures: 11, windowMs: 1000 },
      Array.from({ length: 25 }, (_, n) => ({ at: n * 100, calls: 'f', window: { failures: Math.min(n + 1, 10) } })),
    ));

  test('a rate waits for minimumCalls, which ignored calls do not count toward', () =>
    play({ failureRate: 0.5, minimumCalls: 4, windowMs: 1000 }, [
      { calls: 'fiifif', state: 'closed', window: { calls: 3 } },
      { calls: 'f', ...opened('failure-rate') },
    ]));

  test.each([
    [0.5, 'sssff'],
    [0.3, 'sssssssff'],
    [0.07, `${'s'.repeat(93)}ffffff`],
    [1, 'fff'],
    [0, 'ssss'],
  ])('a rate of %d trips on reaching it exactly', (failureRate, calls) =>
    play({ failureRate, minimumCalls: 4, windowMs: 1000 }, [
      { calls, state: 'closed' },
      { calls: 'f', state: 'open' },
    ]),
  );

  test('a success that completes minimumCalls does not trip', () =>
    play({ failureRate: 0.5, minimumCalls: 4, windowMs: 1000 }, [
      { calls: 'fffs', state: 'closed', window: { calls: 4, failures: 3 } },
      { calls: 'f', state: 'open' },
    ]));

  test('successes leaving the window do not trip', () =>
    play({ failureRate: 0.5, minimumCalls: 2, windowMs: 1000 }, [
      { at: 0, calls: 'sssss' },
      { at: 500, calls: 'ff' },
      { at: 1000, state: 'closed', window: { calls: 2, failures: 2 } },
      { at: 1000, calls: 'f', state: 'open' },
    ]));

  const slow = { failureRate: 0.75, minimumCalls: 4, windowMs: 60_000, slowCallMs: 100 };

  test('a call is slow from slowCallMs, and slow successes trip', () =>
    play({ ...slow, slowCallRate: 0.5 }, [
      { calls: 'ss', takesMs: 99, window: { slow: 0 } },
      { calls: 's', takesMs: 100, state: 'closed', window: { calls: 3, failures: 0, slow: 1 } },
      { calls: 's', takesMs: 100, ...opened('slow-call-rate') },
    ]));

  test('slowCallRate defaults to failureRate, and a slow failure counts as both', () =>
    play(slow, [
      { calls: 's' },
      { calls: 'f', takesMs: 100, window: { calls: 2, failures: 1, slow: 1 } },
      { calls: 'ss', takesMs: 0 },
      { calls: 'sssssss', takesMs: 100, state: 'closed' },
      { calls: 's', takesMs: 100, ...opened('slow-call-rate') },
    ]));

  test('calls that are reported together are judged one by one', async () => {
    const { breaker, clock } = await setUp(store, { trip: { ...slow, slowCallRate: 0.5 } });
    const slowCalls = await rush(breaker, 2);
    clock.advance(100);
    const [quick, ...failing] = await rush(breaker, 3);
    for (const permit of [...slowCalls, quick]) await permit.success();
    // Half are slow after the first failure, and fewer after the second.
    await Promise.all(failing.map((permit) => permit.failure()));
    expect(await breaker.status()).toMatchObject(opened('slow-call-rate'));
  });

  test('a clock that steps back neither drops a failure nor keeps it longer', () =>
    play({ failures: 3, windowMs: 1000 }, [
      { at: 0, calls: 'f' },
      { at: 400, window: { failures: 1 } },
      { at: -5000, window: { failures: 1 } },
      { at: -4401, window: { failures: 1 } },
      { at: -4400, window: { failures: 0 } },
    ]));
});

async function fleetOf(count, options) {
  const fleet = await setUp(redis, { consistency: 'strict', ...options });
  const others = await Promise.all(Array.from({ length: count - 1 }, () => fleet.join()));
  return { ...fleet, breakers: [fleet, ...others].map(({ breaker }) => breaker) };
}

describe.each([
  { consecutiveFailures: 2 },
  { failures: 2, windowMs: 60_000 },
  { failureRate: 0.5, minimumCalls: 2, windowMs: 60_000 },
])('minimumReplicas with %j', (trip) => {
  test('one sick replica does not open the circuit, and a second does', async () => {
    const [sick, second, well] = (await fleetOf(3, { trip, minimumReplicas: 2 })).breakers;
    await succeed(well);
    expect(await inTurn(6, fail, sick)).toBe(6);
    await fail(second);
    expect(await stateOf(well)).toBe('open');
  });

  test('a replica that has made no call for a minute has no say', async () => {
    const { breakers, clock } = await fleetOf(2, { trip, minimumReplicas: 2 });
    await succeed(breakers[1]);
    clock.advance(59_999);
    expect(await inTurn(3, fail, breakers[0])).toBe(3);
    clock.advance(1);
    expect(await inTurn(3, fail, breakers[0])).toBe(1);
  });
});

test('all that made calls are enough, if they are fewer than minimumReplicas', async () => {
  const [a, b] = (await fleetOf(2, { trip: { consecutiveFailures: 2 }, minimumReplicas: 5 })).breakers;
  await succeed(b);
  expect(await inTurn(3, fail, a)).toBe(3);
  await fail(b);
  expect(await stateOf(a)).toBe('open');
});

test('a replica whose first call is still running counts as making calls', async () => {
  const [sick, well] = (await fleetOf(2, { minimumReplicas: 2 })).breakers;
  await well.acquire();
  expect(await inTurn(8, fail, sick)).toBe(8);
});

test('the replicas that make calls are remembered across a transition', async () => {
  const { breakers, operator } = await fleetOf(2, { minimumReplicas: 2 });
  await succeed(breakers[1]);
  await (await operator()).reset('b');
  expect(await inTurn(8, fail, breakers[0])).toBe(8);
});

test('a success clears the replicas behind a streak', async () => {
  const [sick, well] = (await fleetOf(2, { trip: { consecutiveFailures: 2 }, minimumReplicas: 2 })).breakers;
  await fail(well);
  await succeed(well);
  expect(await inTurn(4, fail, sick)).toBe(4);
});

test("during a deploy, a replica on another trip rule leaves the window's counts alone", async () => {
  const { breaker, clock, join } = await fleetOf(1, { trip: { failures: 3, windowMs: 1000 } });
  const old = (await join({ consistency: 'strict' })).breaker;
  await inTurn(2, fail, breaker);
  await succeed(old);
  await fail(breaker);
  expect(await stateOf(old)).toBe('open');
  clock.advance(30_000);
  await inTurn(3, succeed, old);
  await fail(breaker);
  clock.advance(1000);
  expect((await old.status()).window.failures).toBe(0);
});

test('declaring the breaker again resets nothing', async () => {
  const { breaker, join } = await fleetOf(1, {});
  await inTurn(4, fail, breaker);
  expect(await inTurn(3, fail, (await join()).breaker)).toBe(1);
});
