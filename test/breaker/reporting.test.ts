import { describe, expect, test } from 'vitest';
import { recordEvents, stores } from '../support/gear.js';
import { fail, inTurn, rush, stateOf, succeed } from './calls.js';
import { setUp, TOUCHY } from './support.js';

describe.each(stores)('on $name', (store) => {
  test("status says what is so, and gives an error's name and code but not its message", async () => {
    const { breaker, clock } = await setUp(store, TOUCHY, { replica: 'web-1' });
    const error = new TypeError('https://user:secret@host', { cause: { code: 'ECONNRESET' } });
    await (await breaker.acquire()).failure(error);
    const at = clock();
    clock.advance(300);
    expect(await breaker.status()).toEqual({
      name: 'b',
      subject: null,
      state: 'open',
      hold: null,
      retryAfterMs: 700,
      since: at,
      consecutiveFailures: 0,
      window: { calls: 0, failures: 0, slow: 0 },
      probes: { active: 0, successes: 0 },
      lastTrip: { at, cause: 'consecutive-failures', replica: 'web-1', error: 'TypeError ECONNRESET' },
      degraded: false,
    });
    clock.advance(5000);
    expect(await breaker.status()).toMatchObject({ state: 'half-open', since: at + 1000, retryAfterMs: 0 });
  });

  test('each transition and each refusal is one event', async () => {
    const { breaker, changes, clock, gear, story } = await setUp(store, TOUCHY);
    const refusals = recordEvents(gear, 'refused');
    await inTurn(2, fail, breaker);
    clock.advance(1000);
    await fail(breaker);
    clock.advance(1000);
    await inTurn(4, succeed, breaker);
    await breaker.status();
    expect(story()).toEqual([
      'closed > open: consecutive-failures',
      'open > half-open: open-elapsed',
      'half-open > open: probe-failed',
      'open > half-open: open-elapsed',
      'half-open > closed: probes-succeeded',
    ]);
    expect(changes[0]).toMatchObject({ name: 'b', subject: undefined, degraded: false });
    expect(refusals).toEqual([{ kind: 'breaker', name: 'b', code: 'CIRCUIT_OPEN', retryAfterMs: 1000, shadow: false }]);
  });

  test('a listener may throw, or call the breaker', async () => {
    const { breaker, gear } = await setUp(store, TOUCHY);
    const nested = [];
    gear.on('stateChange', () => {
      nested.push(succeed(breaker));
      throw new Error('listener');
    });
    expect(await fail(breaker)).toBe('ran');
    expect(await Promise.all(nested)).toEqual(['CIRCUIT_OPEN']);
  });

  test('shadow runs every call, and the circuit moves as if the refused ones had not run', async () => {
    const { breaker, clock, gear } = await setUp(store, { ...TOUCHY, shadow: true });
    const refusals = recordEvents(gear, 'refused');
    expect(await inTurn(3, fail, breaker)).toBe(3);
    clock.advance(1000);
    const [probe, extra] = await rush(breaker, 2);
    expect([probe.probe, extra.probe]).toEqual([true, false]);
    await extra.failure();
    await probe.success();
    expect(await breaker.status()).toMatchObject({ state: 'half-open', probes: { successes: 1 } });
    expect(refusals.map(({ shadow }) => shadow)).toEqual([true, true, true]);
  });

  test('subjects trip apart from each other and from the breaker, and a number is its text', async () => {
    const { breaker, changes } = await setUp(store, TOUCHY);
    await fail(breaker.for(7));
    await fail(breaker.for('a{b}'));
    expect(await breaker.for('7').status()).toMatchObject({ name: 'b', subject: '7', state: 'open' });
    expect([await succeed(breaker.for('a')), await succeed(breaker)]).toEqual(['ran', 'ran']);
    await fail(breaker);
    expect(await stateOf(breaker.for('a'))).toBe('closed');
    expect(changes.map(({ subject }) => subject)).toEqual(['7', 'a{b}', undefined]);
  });
});
