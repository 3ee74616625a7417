import { CircuitOpenError } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { allowConcurrentTests } from '../support/concurrent.js';
import { connect, sharedStores } from '../support/gear.js';
import { setUp } from './setup.js';

allowConcurrentTests();

const fail = () => Promise.reject(new Error('down'));

describe.concurrent.each(sharedStores)('on $name', (store) => {
  async function withBreaker() {
    const fleet = await setUp(store);
    const breaker = fleet.gear.breaker('payments', { trip: { consecutiveFailures: 2 }, consistency: 'strict' });
    await fleet.gear.ready();
    return { ...fleet, breaker };
  }

  test('a trip holds until reset, and says who and why', async () => {
    const { admin, breaker, clock } = await withBreaker();
    expect(await admin.breakers.trip('payments', { reason: 'incident' })).toMatchObject({
      name: 'payments',
      state: 'open',
      retryAfterMs: null,
      hold: { type: 'trip', by: 'alice', reason: 'incident', since: clock(), expiresAt: null },
      now: clock(),
    });
    clock.advance(30 * 86_400_000);
    await expect(breaker.execute(() => 1)).rejects.toThrow(CircuitOpenError);

    expect(await admin.breakers.reset('payments')).toMatchObject({ state: 'closed', hold: null });
    expect(await breaker.execute(() => 1)).toBe(1);
  });

  test('a timed trip ends half-open', async () => {
    const { admin, clock } = await withBreaker();
    await admin.breakers.trip('payments', { forMs: 1000 });
    clock.advance(999);
    expect(await admin.breakers.get('payments')).toMatchObject({ state: 'open', retryAfterMs: 1 });
    clock.advance(1);
    expect(await admin.breakers.get('payments')).toMatchObject({ state: 'half-open', hold: null });
  });

  test('a bypass keeps a failing circuit closed', async () => {
    const { admin, breaker } = await withBreaker();
    await admin.breakers.bypass('payments');
    for (let call = 0; call < 5; call++) await expect(breaker.execute(fail)).rejects.toThrow('down');
    expect(await admin.breakers.get('payments')).toMatchObject({ state: 'closed', hold: { type: 'bypass' } });
  });

  test('an automatic trip is in the history once, with its cause, and its calls in the counters', async () => {
    const { admin, breaker, gear } = await withBreaker();
    const permits = await Promise.all([1, 2, 3, 4].map(() => breaker.acquire()));
    await Promise.all(permits.map((permit) => permit.failure()));
    await gear.ready();

    const { history, lastTrip, counters, options } = await admin.breakers.get('payments');
    expect(history).toMatchObject([{ from: 'closed', to: 'open', replica: 'web-1', cause: lastTrip?.cause }]);
    expect(counters).toMatchObject({ failures: 4, opened: 1, successes: 0 });
    expect(options).toMatchObject({ trip: { consecutiveFailures: 2 }, openMs: 30_000, shadow: false });
  });

  test("a subject's hold touches no other circuit, and is listed while it lasts", async () => {
    const { admin, breaker, clock } = await withBreaker();
    const held = async () => (await admin.breakers.holds('payments')).items.map(({ subject }) => subject);
    await admin.breakers.trip('payments', { subject: 'a:b' });
    await admin.breakers.bypass('payments', { subject: 7, forMs: 1000 });

    await expect(breaker.for('a:b').execute(() => 1)).rejects.toThrow(CircuitOpenError);
    expect(await breaker.execute(() => 1)).toBe(1);
    expect(await held()).toEqual(['7', 'a:b']);
    clock.advance(1000);
    expect(await held()).toEqual(['a:b']);
    await admin.breakers.reset('payments', { subject: 'a:b' });
    expect(await held()).toEqual([]);
  });

  test('however trips and resets race, every hold that stands is listed', async () => {
    const { admin } = await withBreaker();
    const subjects = Array.from({ length: 20 }, (_, index) => `host-${index + 10}`);
    await Promise.all(
      subjects.flatMap((subject, index) => [
        admin.breakers.trip('payments', { subject }),
        admin.breakers
          .reset('payments', { subject })
          .then(() => index % 2 && admin.breakers.reset('payments', { subject })),
      ]),
    );
    const states = await Promise.all(subjects.map((subject) => admin.breakers.get('payments', { subject })));
    const standing = states.filter(({ hold }) => hold).map(({ subject }) => subject);
    expect((await admin.breakers.holds('payments')).items.map(({ subject }) => subject)).toEqual(standing);
  });

  test('a mistyped name is not found, changes nothing, and gets a suggestion', async () => {
    const { admin } = await withBreaker();
    await expect(admin.breakers.trip('paymnets')).rejects.toMatchObject({
      code: 'NOT_FOUND',
      message: 'There is no breaker named "paymnets". Did you mean "payments"?',
      suggestions: ['payments'],
    });
    await expect(admin.limiters.get('payments')).rejects.toMatchObject({ code: 'NOT_FOUND', suggestions: [] });
    expect((await admin.breakers.list()).items).toMatchObject([{ name: 'payments', state: 'closed' }]);
    expect((await admin.audit()).items).toEqual([]);
  });

  test.each([
    [{ forMs: 0 }, 'forMs'],
    [{ for: 1000 }, 'for'],
    [{ subject: '' }, 'subject'],
    [{ reason: 'x'.repeat(1001) }, 'reason'],
    [{ reason: '\ud800' }, 'reason'],
  ])('a bad trip names its field, and changes nothing (%#)', async (options, field) => {
    const { admin } = await withBreaker();
    await expect(admin.breakers.trip('payments', options)).rejects.toMatchObject({ code: 'INVALID_CONFIG', field });
    expect((await admin.breakers.get('payments')).state).toBe('closed');
    expect((await admin.audit()).items).toEqual([]);
  });
});

test.concurrent('createAdmin needs a client on a real Redis', async () => {
  const gear = await connect({ redis: 'memory' });
  expect(() => createAdmin(gear)).toThrow("redis must be a real Redis for operators' actions, not 'memory'");
  expect(() => createAdmin({} as never)).toThrow('gear must be a client from createSwitchgear');
});
