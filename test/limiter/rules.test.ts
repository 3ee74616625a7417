import { describe, expect, test } from 'vitest';
import { recordEvents, stores } from '../support/gear.js';
import { ALGORITHMS, admitted, frozen, HOUR, timeline } from './timeline.js';

const perSecond = (limit, more = {}) => ({ algorithm: 'fixed-window', limit, windowMs: 1000, ...more });

describe.each(stores)('on $name', ({ connect }) => {
  test('10 a second and 1,000 a day: a burst of 1,000 admits 10, and the day has 990 left', async () => {
    const { limiter } = await frozen(connect, {
      rules: {
        second: { algorithm: 'token-bucket', limit: 10, windowMs: 1000 },
        day: perSecond(1000, { windowMs: 24 * HOUR }),
      },
    });
    expect(await admitted([limiter], 1000)).toBe(10);
    expect(await limiter.peek('user')).toMatchObject({ rule: 'second', rules: { day: { remaining: 990 } } });
  });

  test('the tightest rule is the one with room for the fewest calls, or with the longest wait', () =>
    timeline(connect, { rules: { requests: perSecond(3), tokens: perSecond(10_000, { windowMs: 60_000 }) } }, [
      { at: 0, cost: { tokens: 100 }, rule: 'requests', remaining: 2 },
      { at: 0, cost: { tokens: 6000 }, rule: 'tokens', remaining: 3900 },
      { at: 0, cost: { tokens: 4000 }, allowed: false, rules: { requests: { remaining: 1, retryAfterMs: 0 } } },
      { at: 0, cost: { requests: 2, tokens: 4000 }, allowed: false, rule: 'tokens', retryAfterMs: 60_000 },
    ]));

  test.each(ALGORITHMS)('a changed plan keeps what a %s has spent', (algorithm) =>
    timeline(connect, { algorithm, limit: 5, windowMs: 1000 }, [
      { at: 0, cost: 5, allowed: true },
      { at: 0, limits: { default: { limit: 2 } }, allowed: false, limit: 2, remaining: 0 },
      { at: 0, cost: 5, limits: { default: { limit: 10 } }, allowed: true, limit: 10, remaining: 0 },
      { at: 0, limits: { default: { limit: 10 } }, allowed: false },
    ]),
  );

  const tenantAndUser = { rules: { tenant: perSecond(3), user: perSecond(2, { perMember: true }) } };

  test('a tenant and its member are charged both or neither', () =>
    timeline(connect, tenantAndUser, [
      { at: 0, member: 'a', cost: 2, allowed: true },
      { at: 0, member: 'a', allowed: false, rule: 'user', rules: { tenant: { remaining: 1 } } },
      { at: 0, member: 'b', allowed: true },
      { at: 0, member: 'b', allowed: false, rule: 'tenant', rules: { user: { remaining: 1 } } },
    ]));

  test('reset forgets one member, or the subject with every member', async () => {
    const { limiter } = await frozen(connect, { rules: { ...tenantAndUser.rules, tenant: perSecond(500) } });
    const members = Array.from({ length: 120 }, (_, i) => `m:${i}`);
    const left = async (member) => (await limiter.peek('t', { member })).rules;
    await Promise.all(members.map((member) => limiter.take('t', { member })));

    await limiter.reset('t', { member: 'm:0' });
    expect(await left('m:0')).toMatchObject({ tenant: { remaining: 380 }, user: { remaining: 2 } });
    expect(await left('m:1')).toMatchObject({ user: { remaining: 1 } });

    await limiter.reset('t');
    for (const rules of await Promise.all(members.map(left))) {
      expect(rules).toMatchObject({ tenant: { remaining: 500 }, user: { remaining: 2 } });
    }
  });

  test('blockMs locks a subject out after a refusal, and further refusals do not extend it', () =>
    timeline(connect, perSecond(1, { blockMs: 5000 }), [
      { at: 0, cost: 2, allowed: false, reason: 'cost' },
      { at: 0, allowed: true },
      { at: 100, allowed: false, reason: 'limit', retryAfterMs: 5000 },
      { at: 3000, allowed: false, reason: 'blocked', retryAfterMs: 2100, remaining: 0 },
      { at: 5099, allowed: false, retryAfterMs: 1 },
      { at: 5100, allowed: true },
    ]));

  test('a lockout outlasts a step back of the clock by no more than blockMs', () =>
    timeline(connect, perSecond(1, { blockMs: 5000 }), [
      { at: 0, allowed: true },
      { at: 0, allowed: false },
      { at: -HOUR, allowed: false, retryAfterMs: 5000 },
      { at: -HOUR + 5000, allowed: true },
    ]));

  test('a peek starts no lockout, and reset ends one', async () => {
    const { limiter, clock } = await frozen(connect, perSecond(1, { blockMs: 5000 }));
    await limiter.take('user');
    await limiter.peek('user');
    clock.advance(1000);
    expect(await admitted([limiter], 2)).toBe(1);
    await limiter.reset('user');
    expect((await limiter.take('user')).allowed).toBe(true);
  });

  test("a member's own rule locks out that member alone", () =>
    timeline(connect, { ...tenantAndUser, blockMs: 5000 }, [
      { at: 0, member: 'a', cost: 2, allowed: true },
      { at: 0, member: 'a', allowed: false },
      { at: 1000, member: 'a', reason: 'blocked' },
      { at: 1000, member: 'b', cost: 2, allowed: true },
      { at: 1000, member: 'c', cost: 2, reason: 'limit' },
      { at: 2000, member: 'b', reason: 'blocked' },
    ]));

  test('shadow lets every call through, and says which it would have refused', async () => {
    const { gear, limiter } = await frozen(connect, perSecond(1, { shadow: true }));
    const refused = recordEvents(gear, 'refused');
    expect(await limiter.take('user')).toMatchObject({ allowed: true, reason: null });
    expect(await limiter.take('user')).toMatchObject({ allowed: true, reason: 'limit', retryAfterMs: 0 });
    expect(refused).toMatchObject([
      { kind: 'limiter', name: 'api', subject: 'user', code: 'RATE_LIMITED', shadow: true },
    ]);
  });

  test('for(subject) is a policy that throws RateLimitedError without running the function', async () => {
    const { limiter } = await frozen(connect, perSecond(2));
    const policy = limiter.for('user', { cost: 2 });
    let runs = 0;
    expect(await policy.execute(() => ++runs)).toBe(1);
    await expect(policy.execute(() => ++runs)).rejects.toMatchObject({
      code: 'RATE_LIMITED',
      policy: 'api',
      retryAfterMs: 1000,
    });
    expect(runs).toBe(1);
  });
});
