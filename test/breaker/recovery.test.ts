import { describe, expect, test } from 'vitest';
import { stores } from '../support/gear.js';
import { fail, inTurn, rush, stateOf, succeed } from './calls.js';
import { setUp, TOUCHY, timeline } from './support.js';

describe.each(stores)('on $name', (store) => {
  const play = (options, rows) => timeline(store, { ...TOUCHY, ...options }, rows);

  async function halfOpen(options = {}) {
    const fleet = await setUp(store, { ...TOUCHY, ...options });
    await fail(fleet.breaker);
    fleet.clock.advance(1000);
    return fleet;
  }

  test('calls are refused until exactly openMs', async () => {
    const { breaker, clock } = await setUp(store, TOUCHY);
    await fail(breaker);
    clock.advance(999);
    const refusal = { name: 'CircuitOpenError', code: 'CIRCUIT_OPEN', policy: 'b', retryAfterMs: 1 };
    await expect(breaker.execute(() => expect.unreachable())).rejects.toMatchObject(refusal);
    clock.advance(1);
    expect(await breaker.acquire()).toMatchObject({ probe: true, degraded: false });
    await expect(breaker.acquire()).rejects.toMatchObject({ ...refusal, retryAfterMs: null });
  });

  test('three successful probes close it, and one failed probe loses them all', () =>
    play({}, [
      { at: 0, calls: 'f' },
      { at: 1000, calls: 'sis', state: 'half-open', probes: { active: 0, successes: 2 } },
      { at: 1000, calls: 'f', state: 'open', retryAfterMs: 1000, lastTrip: { cause: 'probe-failed' } },
      { at: 2000, calls: 'ss', state: 'half-open' },
      { at: 2000, calls: 's', state: 'closed', probes: { active: 0, successes: 0 } },
    ]));

  test('each failed probe doubles the open period up to maxOpenMs, and closing starts it again', () =>
    play({ maxOpenMs: 5000, successesToClose: 1 }, [
      { at: 0, calls: 'f', retryAfterMs: 1000 },
      { at: 1000, calls: 'f', retryAfterMs: 2000 },
      { at: 3000, calls: 'f', retryAfterMs: 4000 },
      { at: 7000, calls: 'f', retryAfterMs: 5000 },
      { at: 12_000, calls: 'f', retryAfterMs: 5000 },
      { at: 17_000, calls: 'sf', retryAfterMs: 1000 },
      { at: 18_000, calls: 'f', retryAfterMs: 2000 },
    ]));

  test('a slow probe reopens', () =>
    play({ trip: { failureRate: 1, minimumCalls: 1, windowMs: 1000, slowCallMs: 100 } }, [
      { at: 0, calls: 'f' },
      { at: 1000, calls: 's', takesMs: 100, state: 'open', lastTrip: { cause: 'probe-slow' } },
    ]));

  test('a closed circuit starts with nothing counted', () =>
    play({ trip: { failures: 2, windowMs: 60_000 } }, [
      { at: 0, calls: 'ff' },
      { at: 1000, calls: 'sssf', state: 'closed', window: { calls: 1, failures: 1 } },
    ]));

  test('a clock that steps back leaves the open period the length it had left', () =>
    play({}, [
      { at: 0, calls: 'f' },
      { at: 400, retryAfterMs: 600 },
      { at: -3_600_000, retryAfterMs: 600 },
      { at: -3_599_400, state: 'half-open' },
    ]));

  test('no more probes run than `probes`, or than the successes still needed', async () => {
    const { breaker } = await halfOpen({ probes: 2, successesToClose: 3 });
    const [first, second, ...more] = await rush(breaker, 10);
    expect(more).toEqual([]);
    await first.success();
    const third = await rush(breaker, 10);
    expect(third).toHaveLength(1);
    await second.success();
    expect(await rush(breaker, 10)).toEqual([]);
    await third[0].success();
    expect(await rush(breaker, 10)).toHaveLength(10);
  });

  test("a probe's place is free at once when its error is ignored", async () => {
    const { breaker } = await halfOpen({ classify: ({ error }) => (error?.code === 'MINE' ? 'ignore' : undefined) });
    await expect(breaker.execute(() => Promise.reject({ code: 'MINE' }))).rejects.toEqual({ code: 'MINE' });
    expect(await rush(breaker, 2)).toHaveLength(1);
  });

  test('a silent probe frees its place at probeTimeoutMs, and then cannot free its successor', async () => {
    const { breaker, clock } = await halfOpen({ probeTimeoutMs: 500 });
    const silent = await breaker.acquire();
    clock.advance(499);
    expect(await rush(breaker, 2)).toEqual([]);
    clock.advance(1);
    expect(await rush(breaker, 2)).toHaveLength(1);
    await silent.ignore();
    expect(await rush(breaker, 2)).toEqual([]);
  });

  test('a clock that steps back neither frees a probe nor strands its place', async () => {
    const { breaker, clock } = await halfOpen({ probeTimeoutMs: 500 });
    await breaker.acquire();
    clock.advance(-3_600_000);
    expect(await rush(breaker, 2)).toEqual([]);
    clock.advance(500);
    expect(await rush(breaker, 2)).toHaveLength(1);
  });

  test('outcomes of calls from before the trip change nothing, in any later state', async () => {
    const { breaker, clock } = await setUp(store, { ...TOUCHY, successesToClose: 1 });
    const old = await rush(breaker, 4);
    await fail(breaker);
    clock.advance(500);
    await old[0].failure();
    expect(await breaker.status()).toMatchObject({ retryAfterMs: 500 });
    clock.advance(500);
    await old[1].success();
    await old[2].failure();
    expect(await stateOf(breaker)).toBe('half-open');
    await succeed(breaker);
    await old[3].failure();
    expect(await stateOf(breaker)).toBe('closed');
  });

  test('a probe from an earlier half-open period does not count in the next', async () => {
    const { breaker, clock } = await halfOpen({ probes: 2 });
    const [failing, late] = await rush(breaker, 2);
    await failing.failure();
    clock.advance(1000);
    await inTurn(2, succeed, breaker);
    await late.success();
    expect(await breaker.status()).toMatchObject({ state: 'half-open', probes: { successes: 2 } });
  });
});
