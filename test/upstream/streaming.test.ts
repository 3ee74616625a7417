import type { ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { request } from 'undici';
import { expect, test } from 'vitest';
import { streamingUpstream } from '../../client/integrations/upstream/streaming.js';
import { serve } from '../policies/support.js';
import { connect } from '../support/gear.js';

const bulkhead = { maxConcurrent: 2, maxWaitMs: 1000 };
const breaker = { trip: { consecutiveFailures: 5 }, openMs: 10_000, maxRetryAfterMs: 60_000 };

async function proxyTo(answer, options = {}) {
  const gear = await connect();
  const server = await serve(answer);
  const api = streamingUpstream(gear, 'api', { breaker, bulkhead, retry: { backoff: 'immediate' }, ...options });
  const send = (call = {}) =>
    api.send({ host: 'api', repeatable: true, ...call }, ({ signal }) => request(server.url, { signal }));
  const state = async () => ({
    permits: (await gear.bulkhead('api', bulkhead).status()).active,
    failures: (await gear.breaker('api', breaker).status()).consecutiveFailures,
  });
  return { api, server, send, state };
}

test('only a repeatable request is retried, and discarded responses are closed', async () => {
  const { server, send } = await proxyTo((response, count) =>
    count === 2
      ? response.writeHead(503).write('x')
      : response.writeHead(count === 1 ? 503 : 200).end(`answer ${count}`),
  );
  expect(await text((await send({ repeatable: false })).body)).toBe('answer 1');
  expect(await text((await send()).body)).toBe('answer 3');
  await expect.poll(server.open).toBe(0);
});

test.each([
  ['ends', ({ sent }) => sent.end(), 0],
  ['breaks', ({ sent }) => sent.destroy(), 1],
  ['is destroyed by its reader', ({ body }) => body.destroy(), 0],
  ['is aborted by the caller', ({ controller }) => controller.abort(), 0],
])('a permit lasts until the body %s', async (_, end, failures) => {
  let sent: ServerResponse;
  const { server, send, state } = await proxyTo((response) => {
    sent = response;
    response.write('x');
  });
  const controller = new AbortController();
  const { body } = await send({ signal: controller.signal });
  body.resume();
  expect(await state()).toEqual({ permits: 1, failures: 0 });
  end({ sent, body, controller });
  await expect.poll(state).toEqual({ permits: 0, failures });
  await expect.poll(server.open).toBe(0);
  expect(server.seen).toHaveLength(1);
});

test('a hedge takes over from a silent attempt', async () => {
  const { server, send, state } = await proxyTo((response, count) => count > 1 && response.end('second'), {
    hedge: { afterMs: 50 },
  });
  expect(await text((await send()).body)).toBe('second');
  await expect.poll(server.open).toBe(0);
  await expect.poll(state).toEqual({ permits: 0, failures: 0 });
});

test('a write is safe to repeat once it has a key', async () => {
  const [plain, keyed] = [await proxyTo(() => {}), await proxyTo(() => {}, { idempotencyKey: true })];
  expect(plain.api.idempotencyOf('POST', undefined)).toEqual({ key: undefined, isSafe: false });
  expect(keyed.api.idempotencyOf('POST', undefined)).toEqual({ key: expect.any(String), isSafe: true });
  expect(keyed.api.idempotencyOf('POST', 'own')).toEqual({ key: 'own', isSafe: true });
  expect(keyed.api.idempotencyOf('GET', undefined)).toEqual({ key: undefined, isSafe: true });
});
