import { CircuitOpenError, createSwitchgear, RateLimitedError, StoreUnavailableError, TimeoutError } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { upstream } from 'switchgear/upstream';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { serve } from '../policies/support.js';
import { connect, connectFleet, recordEvents, stores, testClock } from '../support/gear.js';
import { reservePort } from '../support/ports.js';

const atOnce = { backoff: 'immediate' } as const;
const hourly = (limit) => ({ algorithm: 'token-bucket', limit, windowMs: 3_600_000 }) as const;
const hairTrigger = { trip: { consecutiveFailures: 1 }, openMs: 10_000, maxRetryAfterMs: 60_000 };
const answering = (...statuses) =>
  serve((response, count) => response.writeHead(statuses[count - 1] ?? statuses.at(-1)).end(`answer ${count}`));
const tokensLeft = async (gear, limiter, subject = 'all') => {
  const { allowed, remaining } = await gear.limiter('api', limiter).peek(subject, { cost: 0 });
  return allowed ? remaining : 0;
};

describe.each(stores)('on $name', ({ connect }) => {
  test('with no options, a safe request is retried twice and a POST is not', async () => {
    const api = upstream(await connect(), 'api');
    const { url } = await answering(503);
    expect(await (await api(url)).text()).toBe('answer 3');
    expect(await (await api(url, { method: 'POST', body: 'a' })).text()).toBe('answer 4');
  });

  test('a retry waits out a Retry-After, during which other calls are refused', async () => {
    const gear = await connect();
    const api = upstream(gear, 'api', { retry: atOnce });
    const opened = new Promise((resolve) => gear.on('stateChange', resolve));
    const { url } = await serve((response, count) =>
      response.writeHead(count === 1 ? 429 : 200, { 'retry-after': '0.5' }).end(`answer ${count}`),
    );
    const call = api(url);
    await opened;
    await expect(api(url)).rejects.toThrow(CircuitOpenError);
    expect(await (await call).text()).toBe('answer 2');
  });

  test('each attempt spends a token, and an open circuit spends none', async () => {
    const gear = await connect();
    const breaker = { trip: { consecutiveFailures: 2 } };
    const api = upstream(gear, 'api', { breaker, retry: atOnce, limiter: hourly(10), bulkhead: { maxConcurrent: 1 } });
    const { url } = await answering(503);
    // The second failure opens the circuit. Its caller gets that answer, and not the refusal of a third attempt.
    expect(await (await api(url)).text()).toBe('answer 2');
    await expect(api(url)).rejects.toThrow(CircuitOpenError);
    expect(await tokensLeft(gear, hourly(10))).toBe(8);
  });

  test('with perHost, each host and port has its own circuit, limit and cap', async () => {
    const options = { perHost: true, breaker: hairTrigger, limiter: hourly(2), bulkhead: { maxConcurrent: 1 } };
    const api = upstream(await connect(), 'api', options);
    const [down, up, silent] = [await answering(500), await answering(200), await serve(() => {})];
    const controller = new AbortController();
    const held = api(silent.url, { signal: controller.signal }).catch((reason) => reason);
    await expect.poll(silent.open).toBe(1);

    expect((await api(down.url)).status).toBe(500);
    await expect(api(down.url)).rejects.toThrow(CircuitOpenError);
    expect([(await api(up.url)).status, (await api(new Request(up.url))).status]).toEqual([200, 200]);
    await expect(api(up.url)).rejects.toThrow(RateLimitedError);
    controller.abort('done');
    expect(await held).toBe('done');
  });
});

describe('the order of the policies', () => {
  test('ten failures in a row, on any replicas, stop them all', async () => {
    const apis = (await connectFleet(2)).map((gear) => upstream(gear, 'api', { retry: false }));
    const { url, seen } = await answering(500);
    for (let call = 0; call < 10; call++) await apis[call % 2](url);
    await expect(apis[1](url)).rejects.toThrow(CircuitOpenError);
    expect(seen).toHaveLength(10);
  });

  test('a request waits for its token', async () => {
    const api = upstream(await connect(), 'api', { limiter: { ...hourly(1), windowMs: 50 } });
    const { url } = await answering(200);
    const responses = await Promise.all([api(url), api(url), api(url)]);
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 200]);
  });

  test('a wait for a permit ends before the deadline, and is not held against the dependency', async () => {
    const gear = await connect();
    const options = { breaker: hairTrigger, bulkhead: { maxConcurrent: 1, maxWaitMs: 60_000 }, limiter: hourly(5) };
    const api = upstream(gear, 'api', { ...options, totalTimeoutMs: 1000 });
    await gear.bulkhead('api', options.bulkhead).acquire();
    await expect(api((await answering(200)).url)).rejects.toMatchObject({ code: 'BULKHEAD_FULL' });
    expect((await gear.breaker('api', hairTrigger).status()).state).toBe('closed');
    expect(await tokensLeft(gear, hourly(5))).toBe(5);
  });

  test('a request that was queued when the circuit opened is not sent, and its token is given back', async () => {
    const gear = await connect();
    const api = upstream(gear, 'api', { breaker: hairTrigger, bulkhead: { maxConcurrent: 1 }, limiter: hourly(5) });
    const { url, seen } = await answering(500);
    const outcomes = await Promise.allSettled([api(url), api(url), api(url)]);
    expect(outcomes.map(({ value, reason }) => value?.status ?? reason.code)).toEqual([
      500,
      'CIRCUIT_OPEN',
      'CIRCUIT_OPEN',
    ]);
    expect([seen.length, await tokensLeft(gear, hourly(5))]).toEqual([1, 4]);
  });

  test('a probe that the limiter refuses frees its place', async () => {
    const clock = testClock();
    const gear = await connect({ clock });
    const api = upstream(gear, 'api', { breaker: { ...hairTrigger, successesToClose: 1 }, limiter: hourly(1) });
    const { url } = await answering(500, 200);
    await api(url);
    clock.advance(10_000);
    await expect(api(url)).rejects.toThrow(RateLimitedError);
    await gear.flush();
    await gear.limiter('api', hourly(1)).reset('all');
    const changes = recordEvents(gear, 'stateChange');
    expect((await api(url)).status).toBe(200);
    await expect.poll(() => changes.at(-1)?.to).toBe('closed');
  });

  test('no permit is held through a back-off', async () => {
    const retry = { baseDelayMs: 20_000, jitter: 'none' } as const;
    const api = upstream(await connect(), 'api', { retry, bulkhead: { maxConcurrent: 1, maxWaitMs: 5000 } });
    const { url, seen } = await answering(503, 200);
    const controller = new AbortController();
    const backingOff = api(url, { signal: controller.signal }).catch((reason) => reason);
    await expect.poll(() => seen.length).toBe(1);
    expect((await api(url)).status).toBe(200);
    controller.abort('gone');
    expect(await backingOff).toBe('gone');
  });
});

describe('timeouts', () => {
  test('the total ends a call and its request, whatever the retries', async () => {
    const server = await serve(() => {});
    const retry = { ...atOnce, maxRetries: 100 };
    const api = upstream(await connect(), 'api', { retry, timeoutMs: 20_000, totalTimeoutMs: 200 });
    await expect(api(server.url)).rejects.toThrow(TimeoutError);
    await expect.poll(server.open).toBe(0);
  });

  test('the total holds while something else keeps the call waiting', async () => {
    const retry = { retryIf: () => new Promise<boolean>(() => {}) };
    const api = upstream(await connect(), 'api', { retry, totalTimeoutMs: 200 });
    await expect(api((await answering(503)).url)).rejects.toThrow(TimeoutError);
  });

  test.each([{ timeoutMs: 2 ** 31 - 1 }, { totalTimeoutMs: 2 ** 31 - 1 }])(
    'the longest timeout does not overflow a timer: %o',
    async (options) => {
      const api = upstream(await connect(), 'api', { ...options, limiter: hourly(1), bulkhead: { maxConcurrent: 1 } });
      const { url } = await serve((response) => setTimeout(() => response.end('late'), 20));
      expect(await (await api(url)).text()).toBe('late');
    },
  );

  test('a body outlasts the default total, but not one that was asked for', async () => {
    const gear = await connect({ redis: 'memory' });
    const { url } = await serve((response) => {
      let left = 50;
      const timer = setInterval(() => (left-- > 0 ? response.write('x') : response.end()), 20);
      response.on('close', () => clearInterval(timer)).flushHeaders();
    });
    const read = async (options) => (await upstream(gear, 'api', { until: 'body', ...options })(url)).text();
    const [whole, cut] = await Promise.allSettled([read({ timeoutMs: 300 }), read({ totalTimeoutMs: 500 })]);
    expect([whole.value, cut.reason?.name]).toEqual(['x'.repeat(50), 'TimeoutError']);
  });
});

describe('the retry budget', () => {
  async function attemptsFor(calls, api) {
    const sent = vi.fn(async () => new Response(null, { status: 503 }));
    vi.stubGlobal('fetch', sent);
    onTestFinished(() => void vi.unstubAllGlobals());
    for (let call = 0; call < calls; call++) await api('http://127.0.0.1/');
    return sent.mock.calls.length;
  }
  const options = { breaker: false, retry: atOnce } as const;

  test('is ten, and a fifth of the calls, even if the upstream is made for each request', async () => {
    const gear = await connect();
    expect(await attemptsFor(200, (url) => upstream(gear, 'api', options)(url))).toBe(200 + 10 + 40);
  });

  test('comes back with time, and is not saved up', async () => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const api = upstream(await connect({ redis: 'memory' }), 'api', options);
    expect(await attemptsFor(50, api)).toBe(70);
    await attemptsFor(500, (url) => api(url, { method: 'POST' }));
    vi.advanceTimersByTime(20_000);
    expect(await attemptsFor(50, api)).toBe(70);
  });

  test('can be replaced', async () => {
    const gear = await connect();
    const retry = { ...atOnce, budget: gear.limiter('retries', hourly(3)).for('api') };
    expect(await attemptsFor(10, upstream(gear, 'api', { breaker: false, retry }))).toBe(13);
  });

  test('holds while Redis is down, unless the policies then refuse every call', async () => {
    const { port, release } = await reservePort();
    onTestFinished(release);
    const gear = createSwitchgear({ redis: `redis://127.0.0.1:${port}` });
    onTestFinished(() => gear.close());
    const under = (whenRedisDown, changes = {}) =>
      upstream(gear, whenRedisDown, {
        breaker: { trip: { consecutiveFailures: 1000 }, whenRedisDown },
        limiter: { ...hourly(1000), whenRedisDown },
        retry: atOnce,
        ...changes,
      });
    expect([await attemptsFor(50, under('local')), await attemptsFor(50, under('allow'))]).toEqual([70, 70]);
    await expect(attemptsFor(1, under('deny'))).rejects.toThrow(StoreUnavailableError);
    await expect(attemptsFor(1, under('deny', { breaker: false }))).rejects.toThrow(StoreUnavailableError);
  });
});

test('idempotencyKey gives a write one key for all its attempts, and keeps the caller’s own', async () => {
  const api = upstream(await connect(), 'api', { idempotencyKey: true, breaker: false, retry: atOnce });
  const keysOf = async (send) => {
    const { url, seen } = await answering(503, 200);
    await send(url);
    return seen.map(({ headers }) => headers['idempotency-key']);
  };
  const headers = { accept: 'text/plain' };
  const [post, patch] = [
    await keysOf((url) => api(url, { method: 'POST', headers, body: 'a' })),
    await keysOf((url) => api(new Request(url, { method: 'PATCH', body: 'a' }))),
  ];
  for (const keys of [post, patch]) expect(keys).toEqual([expect.stringMatching(/^[\da-f-]{36}$/), keys[0]]);
  expect(post[0]).not.toBe(patch[0]);
  expect(headers).toEqual({ accept: 'text/plain' });
  expect(await keysOf((url) => api(url, { method: 'post', headers: { 'Idempotency-Key': 'k' } }))).toEqual(['k', 'k']);
  expect(await keysOf((url) => api(url))).toEqual([undefined, undefined]);
});

describe('hedging', () => {
  const hedge = { afterMs: 50 };

  test.each(['headers', 'body'])(
    'until %s, the loser is aborted, is no failure and frees its permit',
    async (until) => {
      const gear = await connect();
      const bulkhead = { maxConcurrent: 2, maxWaitMs: 1000 };
      const server = await serve((response, count) => count > 1 && response.write('second'));
      const response = await upstream(gear, 'api', { hedge, until, breaker: hairTrigger, bulkhead })(server.url);
      await expect.poll(server.open).toBe(1);
      await expect
        .poll(async () => (await gear.bulkhead('api', bulkhead).status()).active)
        .toBe(until === 'body' ? 1 : 0);
      expect(Buffer.from((await response.body.getReader().read()).value).toString()).toBe('second');
      expect((await gear.breaker('api', hairTrigger).status()).state).toBe('closed');
    },
  );

  test('a POST, a slow body and a wait for a token start no second attempt', async () => {
    const gear = await connect();
    const late = await serve((response) => setTimeout(() => response.end(), 150));
    const slowBody = await serve((response) => response.write('x', () => setTimeout(() => response.end(), 600)));
    const quick = await answering(200);
    const paced = upstream(gear, 'paced', { hedge: { afterMs: 400 }, limiter: { ...hourly(1), windowMs: 600 } });
    await Promise.all([
      upstream(gear, 'post', { hedge })(late.url, { method: 'POST' }),
      upstream(gear, 'body', { hedge: { afterMs: 400 }, until: 'body' })(slowBody.url).then((each) => each.text()),
      paced(quick.url),
      paced(quick.url),
    ]);
    expect([late, slowBody, quick].map(({ seen }) => seen.length)).toEqual([1, 1, 2]);
  });

  test('hedges draw on the retries’ budget', async () => {
    const sent = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 100, new Response(null, { status: 503 }))));
    vi.stubGlobal('fetch', sent);
    onTestFinished(() => void vi.unstubAllGlobals());
    const api = upstream(await connect(), 'api', { hedge, breaker: false, retry: atOnce });
    await Promise.all(Array.from({ length: 50 }, () => api('http://127.0.0.1/')));
    expect(sent).toHaveBeenCalledTimes(50 + 10 + 10);
  });
});

describe('operators', () => {
  test.each([[{}], [{ perHost: true, limiter: hourly(5) }], [{ breaker: { shadow: true }, limiter: hourly(5) }]])(
    'a trip of its name stops an upstream with %j',
    async (options) => {
      const [gear, operator] = await connectFleet(2);
      const api = upstream(gear, 'api', options);
      await gear.ready();
      const { url } = await answering(200);
      await api(url);
      await createAdmin(operator).breakers.trip('api');
      await expect(api(url)).rejects.toThrow(CircuitOpenError);
    },
  );

  test('a patch of its limit applies', async () => {
    const gear = await connect();
    const api = upstream(gear, 'api', { limiter: hourly(1000) });
    const { url } = await answering(200);
    await gear.ready();
    await createAdmin(gear).limiters.patch('api', { options: { limit: 0 } });
    await expect.poll(() => api(url).catch(({ code }) => code)).toBe('RATE_LIMITED');
  });

  test('under shadow, nothing is refused and the retries go on', async () => {
    const gear = await connect();
    const refusals = recordEvents(gear, 'refused');
    const shadowed = { breaker: { ...hairTrigger, shadow: true }, limiter: { ...hourly(1), shadow: true } };
    const api = upstream(gear, 'api', { ...shadowed, retry: atOnce });
    expect(await (await api((await answering(503)).url)).text()).toBe('answer 3');
    expect(refusals.map(({ kind }) => kind)).toEqual(['limiter', 'breaker', 'limiter', 'breaker']);
  });
});

test.each([
  [null, 'options'],
  [{ timeout: 5 }, 'timeout'],
  [{ totalTimeoutMs: 0 }, 'totalTimeoutMs'],
  [{ breaker: true }, 'breaker'],
  [{ breaker: { openMs: '5' } }, 'breaker.openMs'],
  [{ breaker: { maxOpenMs: 5 } }, 'breaker.maxOpenMs'],
  [{ limiter: true }, 'limiter'],
  [{ limiter: { algorithm: 'token-bucket', limit: 5 } }, 'limiter.windowMs'],
  [{ limiter: { algorithm: 'token-bucket', limit: 5, windowMs: 5, perMember: true } }, 'limiter.perMember'],
  [{ bulkhead: {} }, 'bulkhead.maxConcurrent'],
  [{ bulkhead: { maxConcurrent: 5, minConcurrent: 1 } }, 'bulkhead.minConcurrent'],
  [{ retry: { retries: 1 } }, 'retry.retries'],
  [{ retry: { budget: 0.2 } }, 'retry.budget'],
  [{ hedge: { afterMs: 10_000 } }, 'hedge.afterMs'],
])('%j is a ConfigError at start-up, and declares nothing', async (options, field) => {
  const gear = await connect({ redis: 'memory' });
  expect(() => upstream(gear, 'api', options)).toThrow(expect.objectContaining({ name: 'ConfigError', field }));
  expect(gear.breaker('api', { openMs: 1 }).name).toBe('api');
});

test.each([
  ['/relative', undefined],
  ['http://user:secret@127.0.0.1/', undefined],
  ['http://127.0.0.1/', { body: 'a' }],
  ['http://127.0.0.1/', { method: 'TRACE' }],
  ['http://127.0.0.1/', { headers: { 'a b': 'c' } }],
])('the malformed request %s %j is not held against the dependency', async (url, init) => {
  const gear = await connect({ redis: 'memory' });
  await expect(upstream(gear, 'api', { breaker: hairTrigger })(url, init)).rejects.toThrow(TypeError);
  expect((await gear.breaker('api', hairTrigger).status()).state).toBe('closed');
});
