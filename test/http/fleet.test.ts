import { parseList } from 'structured-headers';
import { expect, test } from 'vitest';
import { uniqueNamespace } from '../support/gear.js';
import { spawnWorker } from '../support/process.js';
import { redisUrl } from '../support/redis.js';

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
