import { fallback, pipeline, resilientFetch, retry, TimeoutError, timeout } from 'switchgear';
import { expect, test, vi } from 'vitest';
import { connect } from '../support/gear.js';
import { always, elapse, serve } from './support.js';

const SOON = { timeout: 10_000 };

/** A provider that sends one chunk and then waits, behind every policy that could act on its stream. */
async function setUp({ timeoutMs = 60_000, inner = [], status = () => 200 } = {}) {
  const streams = [];
  const server = await serve((response, count) => {
    response.writeHead(status(count), { 'x-model': 'small' }).write('a');
    streams.push(response);
  });
  const gear = await connect();
  const breaker = gear.breaker('llm', { trip: { failures: 9, windowMs: 60_000 } });
  const bulkhead = gear.bulkhead('llm', { maxConcurrent: 5 });
  const substitute = vi.fn(() => new Response('substitute'));
  const policy = pipeline(fallback(substitute, always), retry({ backoff: 'immediate' }), breaker, bulkhead, ...inner);
  const request = resilientFetch(policy, { until: 'body', timeoutMs });
  const state = async () => {
    const [{ window }, { active }] = await Promise.all([breaker.status(), bulkhead.status()]);
    return { calls: window.calls, failures: window.failures, active, open: server.open() };
  };
  return {
    ...{ server, streams, state, request: (init?) => request(server.url, init) },
    async expectEnd(calls, failures, sent = 1) {
      await expect.poll(state, SOON).toEqual({ calls, failures, active: 0, open: 0 });
      expect([server.seen.length, substitute.mock.calls.length]).toEqual([sent, 0]);
    },
  };
}

test('the response comes at its headers, and the permit is held until its body ends', async () => {
  const { request, server, streams, state, expectEnd } = await setUp();
  const response = await request();
  expect([response.url, response.status, response.headers.get('x-model')]).toEqual([server.url, 200, 'small']);
  const copy = response.clone();
  expect(await state()).toEqual({ calls: 0, failures: 0, active: 1, open: 1 });
  streams[0].end('b');
  expect([await response.text(), await copy.text(), copy.url]).toEqual(['ab', 'ab', server.url]);
  await expectEnd(1, 0);
});

test('a bad status is retried before the caller sees anything', async () => {
  const { request, streams, expectEnd } = await setUp({ status: (count) => (count === 1 ? 503 : 200) });
  const response = await request();
  streams[1].end();
  expect(await response.text()).toBe('a');
  await expectEnd(2, 1, 2);
});

test.each([true, false])('a broken stream is a failure, and is not retried (being read: %s)', async (isRead) => {
  const { request, streams, expectEnd } = await setUp();
  const response = await request();
  const read = () => expect(response.text()).rejects.toThrow('terminated');
  const reading = isRead ? read() : undefined;
  streams[0].destroy();
  await expectEnd(1, 1);
  await (reading ?? read());
});

// Each case waits for a real timeout, so they run side by side.
test('a timeout cuts a stalled body and frees an abandoned one, but spares one that keeps coming', async () => {
  async function stalled(options) {
    const { request, expectEnd } = await setUp(options);
    await expect((await request()).text()).rejects.toThrow(TimeoutError);
    await expectEnd(1, 1);
  }

  async function abandoned() {
    const { request, expectEnd } = await setUp({ timeoutMs: 1500 });
    const response = await request();
    await expectEnd(1, 0);
    await expect(response.text()).rejects.toThrow('was not read for 1500 ms');
  }

  async function keepsComing() {
    const { request, streams, expectEnd } = await setUp({ timeoutMs: 1500 });
    const text = (await request()).text();
    for (let chunk = 0; chunk < 9; chunk++) {
      await elapse(200);
      streams[0].write('b');
    }
    streams[0].end();
    expect(await text).toHaveLength(10);
    await expectEnd(1, 0);
  }

  await Promise.all([stalled({ timeoutMs: 1500 }), stalled({ inner: [timeout(1500)] }), abandoned(), keepsComing()]);
});

test('a cancelled body frees everything, even during a read', async () => {
  const { request, expectEnd } = await setUp();
  const reader = (await request()).body.getReader();
  await reader.read();
  const pending = reader.read();
  await reader.cancel();
  expect((await pending).done).toBe(true);
  await expectEnd(1, 0);
});

test("the caller's abort ends the body, and counts for nothing", async () => {
  const { request, expectEnd } = await setUp();
  const [controller, reason] = [new AbortController(), new Error('user left')];
  const text = (await request({ signal: controller.signal })).text();
  controller.abort(reason);
  await expect(text).rejects.toBe(reason);
  await expectEnd(0, 0);
});

test('a third-party retry cannot send the request again once the caller has the response', async () => {
  const { url, seen } = await serve((response) => response.write('a', () => setTimeout(() => response.destroy(), 50)));
  const stubborn = { execute: async (fn, context) => fn(context).catch(() => fn(context)) };
  await expect((await resilientFetch(stubborn, { until: 'body' })(url)).text()).rejects.toThrow('terminated');
  expect(seen).toHaveLength(1);
});

test('a status text that is not Latin-1 does not stop the stream', async () => {
  const { url } = await serve(({ socket }) =>
    socket.end('HTTP/1.1 200 Успех\r\nconnection: close\r\ncontent-length: 1\r\n\r\na'),
  );
  const response = await resilientFetch(undefined, { until: 'body' })(url);
  expect([response.statusText, await response.text()]).toEqual([(await fetch(url)).statusText, 'a']);
});

test.each(['headers', 'body'])('until %s, the third argument gives the priority and the tenant', async (until) => {
  const { url, seen } = await serve((response) => response.end('a'));
  const bulkhead = (await connect()).bulkhead('llm', { maxConcurrent: 2, order: 'fair' });
  const request = resilientFetch(bulkhead, { until });
  const [, permit] = await Promise.all([bulkhead.acquire({ tenant: 'heavy' }), bulkhead.acquire()]);
  const callers = { heavy: { tenant: 'heavy' }, small: { tenant: 'small' }, paid: { tenant: 'heavy', priority: 1 } };
  const answers = Object.entries(callers).map(async ([name, options]) =>
    (await request(url, { headers: { name } }, options)).text(),
  );
  await expect.poll(() => bulkhead.status()).toMatchObject({ queued: 3 });
  await permit.release();
  await Promise.all(answers);
  expect(seen.map(({ headers }) => headers.name)).toEqual(['paid', 'small', 'heavy']);

  await expect(request(url, {}, { signal: AbortSignal.abort() })).rejects.toMatchObject({ field: 'signal' });
  await expect(request(url, {}, { priority: 'high' })).rejects.toThrow('priority must be a finite number');
  expect(await (await [url].map(request)[0]).text()).toBe('a');
});

test('a response with no body ends the call at once', async () => {
  const { url } = await serve((response) => response.writeHead(204).end());
  expect((await resilientFetch(undefined, { until: 'body' })(url)).status).toBe(204);
  expect(() => resilientFetch(undefined, { until: 'end' })).toThrow("until must be one of 'headers', 'body'");
});
