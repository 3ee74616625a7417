import { describe, expect, test } from 'vitest';
import { sharedStores } from '../support/gear.js';
import { fail, inTurn, rush, stateOf, succeed } from './calls.js';
import { setUp, TOUCHY } from './support.js';

describe.each(sharedStores)('on $name', (store) => {
  async function operated(options) {
    const fleet = await setUp(store, { consistency: 'strict', ...options });
    return { ...fleet, admin: await fleet.operator() };
  }

  test('a trip stops calls in shadow too, and a timed one ends in probes', async () => {
    const { admin, breaker, clock, story } = await operated({ shadow: true });
    await admin.trip('b', { forMs: 500 });
    await expect(breaker.acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN', retryAfterMs: 500 });
    clock.advance(500);
    expect(await breaker.acquire()).toMatchObject({ probe: true });
    await expect.poll(() => story().sort()).toEqual(['closed > open: trip', 'open > half-open: hold-expired']);
  });

  test('a probe that was running cannot undo a trip', async () => {
    const { admin, breaker, clock } = await operated({ ...TOUCHY, successesToClose: 1 });
    await fail(breaker);
    clock.advance(1000);
    const probe = await breaker.acquire();
    await admin.trip('b');
    await probe.success();
    expect(await breaker.status()).toMatchObject({ state: 'open', retryAfterMs: null });
  });

  test('failures of calls that began under a bypass, or before a reset, never count', async () => {
    const { admin, breaker, clock } = await operated(TOUCHY);
    await admin.bypass('b', { forMs: 500 });
    const [during, after] = await rush(breaker, 2);
    await during.failure();
    clock.advance(500);
    await after.failure();
    const beforeReset = await breaker.acquire();
    await admin.reset('b');
    await beforeReset.failure();
    expect(await inTurn(2, fail, breaker)).toBe(1);
  });

  test('a hold on the breaker covers its subjects, and a reset puts each back in its own state', async () => {
    const { admin, breaker } = await operated(TOUCHY);
    await fail(breaker.for('failing'));
    await admin.trip('b', { subject: 'held' });
    const calls = () => Promise.all(['new', 'failing', 'held'].map((subject) => succeed(breaker.for(subject))));
    await admin.trip('b');
    expect(await calls()).toEqual(['CIRCUIT_OPEN', 'CIRCUIT_OPEN', 'CIRCUIT_OPEN']);
    await admin.bypass('b');
    expect(await calls()).toEqual(['ran', 'ran', 'CIRCUIT_OPEN']);
    await admin.reset('b');
    expect(await calls()).toEqual(['ran', 'CIRCUIT_OPEN', 'CIRCUIT_OPEN']);
  });

  test('a patched threshold keeps the count, and a patched openMs waits for the next opening', async () => {
    const { admin, breaker, clock, gear } = await operated({ openMs: 1000 });
    const patch = (options) => admin.patch('b', { options }).then(() => gear.ready());
    await inTurn(2, fail, breaker);
    await patch({ trip: { consecutiveFailures: 3 } });
    expect(await inTurn(3, fail, breaker)).toBe(1);
    await patch({ openMs: 5000 });
    clock.advance(1000);
    await fail(breaker);
    expect(await breaker.status()).toMatchObject({ retryAfterMs: 5000 });
  });

  test('lowering successesToClose below what has been reached does not strand the circuit', async () => {
    const { admin, breaker, clock, gear } = await operated(TOUCHY);
    await fail(breaker);
    clock.advance(1000);
    await inTurn(2, succeed, breaker);
    await admin.patch('b', { options: { successesToClose: 1 } });
    await gear.ready();
    await succeed(breaker);
    expect(await stateOf(breaker)).toBe('closed');
  });
});
