import { describe, expect, test } from 'vitest';
import { sharedStores } from '../support/gear.js';
import { fail, inTurn, stateOf, succeed } from './calls.js';
import { setUp } from './support.js';

describe.each(sharedStores)('on $name', (store) => {
  async function fleetOf(count, options) {
    const fleet = await setUp(store, { consistency: 'strict', ...options });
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
});
