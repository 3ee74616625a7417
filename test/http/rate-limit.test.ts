import { parseList } from 'structured-headers';
import { createSwitchgear } from 'switchgear';
import { addressSubject } from 'switchgear/web';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect, recordEvents, testClock, uniqueNamespace } from '../support/gear.js';
import { spawnWorker } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { frameworks, get, nodeFrameworks, statuses } from './frameworks.js';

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

  test('a plan is a name or a callback, and an unknown one fails the request', async () => {
    const rule = perMinute(1, { plans: { pro: { default: { limit: 2 } } } });
    expect(await statuses(3, (await limited(rule, { plan: 'pro' })).url, ann)).toEqual([200, 200, 429]);
    const { url } = await limited(rule, { plan: async (request) => header('plan')(request) ?? null });
    expect(await statuses(2, url, { user: 'bob' })).toEqual([200, 429]);
    expect(await statuses(2, url, { user: 'bob', plan: 'pro' })).toEqual([200, 429]);
    expect(await statuses(1, url, { user: 'eve', plan: 'gold' })).toEqual([500]);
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

test.each([
  ['192.0.2.1', ['192.0.2.1', ' 192.0.2.1 ', '192.0.2.1:5000', '::ffff:192.0.2.1', '::FFFF:192.0.2.1:80']],
  ['192.0.2.1', ['[::ffff:192.0.2.1]:443', '::ffff:c000:201', '0:0:0:0:0:ffff:192.0.2.1']],
  [
    '2001:db8:0:100::/56',
    ['2001:db8:0:100::1', '2001:DB8:0:1ff:1:2:3:4', '[2001:db8:0:1aa::9]:443', '[2001:db8:0:100::]'],
  ],
  ['2001:db8:0:200::/56', ['2001:db8:0:200::1']],
  ['fe80::/56', ['fe80::1%eth0', '[fe80::2%en-1]:80']],
  [undefined, [undefined, null, '', 'unknown', '192.0.2', '192.0.2.256', '12345', '192.0.2.1, 192.0.2.2', '::g']],
])('%s is the subject of each of %j', (subject, addresses) => {
  expect(addresses.map(addressSubject)).toEqual(addresses.map(() => subject));
});

describe.each(nodeFrameworks)('the default subject in $name', ({ rateLimit, serve }) => {
  async function oneEach(trustProxy: boolean, options = {}) {
    const gear = await connect();
    const events = recordEvents(gear, 'warning');
    const limiter = gear.limiter('api', { algorithm: 'fixed-window', limit: 1, windowMs: 600_000 });
    const url = await serve({ trustProxy, use: [rateLimit({ limiter, ...options })] });
    return {
      url,
      warnings: () => events.filter(({ code }) => code === 'UNTRUSTED_PROXY'),
      async from(...addresses: string[]) {
        const seen: number[] = [];
        for (const address of addresses) seen.push(...(await statuses(1, url, { 'x-forwarded-for': address })));
        return seen;
      },
    };
  }

  test('behind a trusted proxy, one client is one subject however its address is written', async () => {
    const { from, warnings } = await oneEach(true);
    expect(await from('192.0.2.1:1111', '192.0.2.1:2222', '::ffff:192.0.2.1', '192.0.2.2')).toEqual([
      200, 429, 429, 200,
    ]);
    expect(await from('2001:db8::1', '2001:db8:0:ff::2', '2001:db8:0:100::1')).toEqual([200, 429, 200]);
    expect(await from('unknown', '127.0.0.1')).toEqual([400, 200]);
    expect(warnings()).toEqual([]);
  });

  test('an untrusted X-Forwarded-For is ignored, with one warning', async () => {
    const { url, from, warnings } = await oneEach(false);
    expect(await statuses(1, url)).toEqual([200]);
    expect(warnings()).toEqual([]);
    expect(await from('192.0.2.1', '192.0.2.2')).toEqual([429, 429]);
    expect(warnings()).toEqual([{ code: 'UNTRUSTED_PROXY', message: expect.stringMatching(/trust ?proxy/i) }]);
  });

  test('a limit that does not count by address has nothing to warn of', async () => {
    const { from, warnings } = await oneEach(false, { subject: () => 'ann' });
    expect(await from('192.0.2.1')).toEqual([200]);
    expect(warnings()).toEqual([]);
  });
});

test('two server processes behind a limit of 40 admit exactly 40, and headers agree with bodies', async () => {
  const args = { redis: redisUrl(), namespace: uniqueNamespace() };
  const urls = await Promise.all(
    ['fastify', 'express'].map(async (framework) =>
      (await spawnWorker(new URL('./server.worker.ts', import.meta.url), args)).call(framework),
    ),
  );
  const responses = await Promise.all(Array.from({ length: 60 }, (_, index) => fetch(urls[index % 2])));

  const left: number[] = [];
  for (const response of responses) {
    const { status, headers } = response;
    const [[name, state]] = parseList(headers.get('ratelimit'));
    expect(parseList(headers.get('ratelimit-policy'))).toEqual([[name, new Map(Object.entries({ q: 40, w: 3600 }))]]);
    expect(headers.get('x-ratelimit-remaining')).toBe(String(state.get('r')));
    if (status === 200) {
      expect(await response.json()).toEqual({ ok: true });
      left.push(state.get('r'));
      continue;
    }
    const seconds = Number(headers.get('retry-after'));
    expect([status, state.get('r'), state.get('t')]).toEqual([429, 0, seconds]);
    expect(await response.json()).toEqual({
      error: { code: 'RATE_LIMITED', message: `Too many requests. Try again in ${seconds} s.` },
    });
  }
  expect(left.sort((a, b) => a - b)).toEqual([...Array(40).keys()]);
});
