import { createSwitchgear } from 'switchgear';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect, testClock } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { frameworks, get, statuses } from './frameworks.js';

const perMinute = (limit: number, more = {}) => ({ algorithm: 'fixed-window', limit, windowMs: 60_000, ...more });
const ann = { user: 'ann' };

describe.each(frameworks)('rateLimit in $name', ({ rateLimit, serve, header, answerText, decisionOf }) => {
  const subject = header('user');

  async function limited(declaration, options = {}, clock = testClock()) {
    const limiter = (await connect({ clock })).limiter('api', declaration);
    const handler = vi.fn(() => 'ok');
    const url = await serve({ use: [rateLimit({ limiter, subject, ...options })], routes: { '/': { handler } } });
    return { url, handler, limiter };
  }

  test('a subject past its limit gets a 429, and the handler does not run', async () => {
    const { url, handler } = await limited(perMinute(2));
    expect(await statuses(2, url, ann)).toEqual([200, 200]);
    const refused = await get(url, ann);
    expect(refused.status).toBe(429);
    expect(refused.headers.get('content-type')).toBe('application/json; charset=utf-8');
    expect(await refused.json()).toEqual({
      error: { code: 'RATE_LIMITED', message: 'Too many requests. Try again in 60 s.' },
    });
    expect(handler).toHaveBeenCalledTimes(2);
    expect(await statuses(1, url, { user: 'bob' })).toEqual([200]);
  });

  test.each([
    [900, 1],
    [1900, 2],
  ])('with %i ms left Retry-After is %i, and waiting that long succeeds', async (leftMs, seconds) => {
    const clock = testClock();
    const { url } = await limited(perMinute(1), {}, clock);
    await statuses(1, url, ann);
    clock.advance(60_000 - leftMs);
    expect((await get(url, ann)).headers.get('retry-after')).toBe(String(seconds));
    clock.advance(seconds * 1000);
    expect(await statuses(1, url, ann)).toEqual([200]);
  });

  test('a cost that can never fit is a 429 with no Retry-After', async () => {
    const response = await get((await limited(perMinute(2), { cost: 3 })).url, ann);
    expect([response.status, response.headers.get('retry-after')]).toEqual([429, null]);
  });

  test('a missing, empty or over-long subject is a 400, never a shared bucket', async () => {
    const { url, handler } = await limited(perMinute(10));
    for (const headers of [{}, { user: '' }, { user: 'x'.repeat(513) }]) {
      const response = await get(url, headers);
      expect([response.status, (await response.json()).error.code]).toEqual([400, 'INVALID_SUBJECT']);
    }
    expect(handler).not.toHaveBeenCalled();
  });

  test('subject, cost, limits and skip may be async', async () => {
    const { url } = await limited(perMinute(1), {
      subject: async (request) => subject(request),
      cost: async () => 2,
      limits: async () => ({ default: { limit: 4 } }),
      skip: async (request) => header('internal')(request) === 'yes',
    });
    expect(await statuses(3, url, ann)).toEqual([200, 200, 429]);
    const skipped = await get(url, { internal: 'yes' });
    expect([skipped.status, skipped.headers.get('ratelimit')]).toEqual([200, null]);
  });

  test('members have their own limit inside the subject’s, and a missing member is a 400', async () => {
    const rules = { tenant: perMinute(3), user: perMinute(2, { perMember: true }) };
    const { url } = await limited({ rules }, { subject: () => 'acme', member: subject });
    expect(await statuses(1, url)).toEqual([400]);
    expect(await statuses(3, url, ann)).toEqual([200, 200, 429]);
    expect(await statuses(2, url, { user: 'bob' })).toEqual([200, 429]);
  });

  test.each([
    ['throws', () => Promise.reject(new Error('no database'))],
    ['rejects with nothing', () => Promise.reject()],
    ['gives a bad value', () => 0.5],
  ])('a callback that %s fails the request, and never lets it through', async (_, cost) => {
    const { url, handler } = await limited(perMinute(10), { cost });
    expect(await statuses(1, url, ann)).toEqual([500]);
    expect(handler).not.toHaveBeenCalled();
  });

  test('onRefused may answer in its own words, under the same headers', async () => {
    const { url, handler } = await limited(perMinute(1), { onRefused: answerText('Slow down') });
    await statuses(1, url, ann);
    const response = await get(url, ann);
    expect([response.status, await response.text()]).toEqual([429, 'Slow down']);
    expect(Object.fromEntries(response.headers)).toMatchObject({ 'retry-after': '60', 'x-ratelimit-remaining': '0' });
    expect(handler).toHaveBeenCalledTimes(1);
  });

  test('an onRefused that only watches leaves the standard answer', async () => {
    const onRefused = vi.fn(async () => {});
    const { url } = await limited(perMinute(1), { onRefused });
    await statuses(1, url, ann);
    expect((await (await get(url, ann)).json()).error.code).toBe('RATE_LIMITED');
    expect(onRefused.mock.calls.map((call) => call[2])).toMatchObject([{ allowed: false, reason: 'limit' }]);
  });

  test.each(['strict', 'cached'])('a %s shadow limiter sends headers only if asked to', async (consistency) => {
    const names = async (options) => {
      const { url } = await limited(perMinute(1, { shadow: true, consistency }), options);
      const responses = [await get(url, ann), await get(url, ann), await get(url, ann)];
      return responses.map(({ headers }) => [...headers.keys()].filter((name) => /ratelimit|retry/.test(name)).length);
    };
    expect(await names({})).toEqual([0, 0, 0]);
    expect(await names({ headers: true })).toEqual([5, 5, 5]);
  });

  test('a shadow limiter refuses nothing', async () => {
    const onRefused = vi.fn();
    const { url } = await limited(perMinute(1, { shadow: true }), { onRefused });
    await statuses(1, url, ann);
    const response = await get(url, ann);
    expect([response.status, response.headers.get('retry-after')]).toEqual([200, null]);
    expect(onRefused).not.toHaveBeenCalled();
  });

  test('a handler can settle the decision taken for its request', async () => {
    const { url, handler, limiter } = await limited(perMinute(10), { cost: 8 });
    handler.mockImplementation((request) => limiter.settle(decisionOf(request, limiter), 3).then(() => 'ok'));
    await statuses(1, url, ann);
    expect(await limiter.peek('ann', { cost: 0 })).toMatchObject({ remaining: 7 });
  });

  test('a refusal for want of Redis is a 503 with no figures', async () => {
    const proxy = await startProxy();
    const gear = await connect({ redis: proxy.url, whenRedisDown: 'deny' });
    const url = await serve({ use: [rateLimit({ limiter: gear.limiter('api', perMinute(10)), subject })] });
    proxy.close();
    const response = await get(url, ann);
    expect([response.status, (await response.json()).error.code]).toEqual([503, 'STORE_UNAVAILABLE']);
    expect([...response.headers.keys()].filter((name) => name.includes('ratelimit'))).toEqual([]);
  });

  test.each([
    ['limiter', { limiter: undefined }],
    ['limiter', { limiter: 'api' }],
    ['subject', { subject: 'user' }],
    ['cost', { cost: -1 }],
    ['headers.0', { headers: ['draft-7'] }],
    ['keyGenerator', { keyGenerator: () => 'x' }],
  ])('a bad %s is named at construction', (field, options) => {
    const gear = createSwitchgear({ redis: 'memory' });
    onTestFinished(() => gear.close());
    expect(() => rateLimit({ limiter: gear.limiter('api', perMinute(1)), subject, ...options })).toThrow(
      expect.objectContaining({ name: 'ConfigError', field }),
    );
  });
});
