import { getEventListeners } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { fallback, type Policy, pipeline, resilientFetch, retry, TimeoutError } from 'switchgear';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { always, serve } from './support.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const again = retry({ maxRetries: 2, backoff: 'immediate' });
const request = resilientFetch(again);
const busy = () => serve((response, count) => response.writeHead(503).end(`busy ${count}`));
const key = { 'Idempotency-Key': 'order-1' };

describe('a request that always gets 503', () => {
  test.each([
    [{}, 3],
    [{ method: 'delete' }, 3],
    [{ method: 'PUT', body: 'a' }, 3],
    [{ method: 'POST', body: 'a' }, 1],
    [{ method: 'PATCH', body: 'a' }, 1],
    [{ method: 'POST', body: 'a', headers: key }, 3],
    [{ method: 'POST', body: 'a', headers: { 'Idempotency-Key': '' } }, 1],
  ])('%j is sent %i times, and the last response is returned', async (init: RequestInit, times) => {
    for (const call of [(url) => request(url, init), (url) => request(new Request(url, init))]) {
      const { url, seen } = await busy();
      expect(await (await call(url)).text()).toBe(`busy ${times}`);
      expect(seen.map(({ body }) => body)).toEqual(Array(times).fill(init.body ?? ''));
    }
  });

  const form = new FormData();
  form.set('field', 'hello');

  test.each([[form], [new Blob(['hello'])], [Buffer.from('hello')], [new URLSearchParams('a=hello')]])(
    'repeats its body and headers exactly (%#)',
    async (body) => {
      const { url, seen } = await busy();
      await request(url, { method: 'PUT', body });
      expect(seen).toEqual([seen[0], seen[0], seen[0]]);
      expect(seen[0].body).toContain('hello');
    },
  );

  test('is sent once if its body is a stream, even from a Request given as init', async () => {
    const { url, seen } = await busy();
    await request(url, { method: 'PUT', body: new Blob(['a']).stream(), duplex: 'half' });
    await request(url, new Request(url, { method: 'PUT', body: 'b' }));
    expect(seen.map(({ method, body }) => method + body)).toEqual(['PUTa', 'PUTb']);
  });

  test('is not resent by a third-party retry if it is a POST', async () => {
    const { url, seen } = await busy();
    const twice: Policy = {
      execute: async (fn, context) => Promise.resolve(fn(context as never)).then(() => fn(context as never)),
    };
    expect((await resilientFetch(twice)(url, { method: 'POST' })).status).toBe(503);
    expect(seen).toHaveLength(1);
  });
});

test.each(['PUT', 'POST'])('a %s follows a 307 with its body', async (method) => {
  const { url, seen } = await serve((response, count) =>
    response.writeHead(count === 1 ? 307 : 200, { location: '/b' }).end(),
  );
  expect(await request(url, { method, body: 'a' })).toMatchObject({ status: 200, redirected: true });
  expect(seen.map(({ body }) => body)).toEqual(['a', 'a']);
});

test('discarded responses give up their connections', async () => {
  const server = await serve((response, count) =>
    count < 3 ? response.writeHead(503).write('x') : response.end('ok'),
  );
  expect(await (await request(server.url)).text()).toBe('ok');
  await expect.poll(server.open).toBe(0);
});

test.each([
  ['GET', 3],
  ['POST', 1],
])('a silent server times out a %s %i times, and no connection stays open', async (method, times) => {
  const server = await serve(() => {});
  const sent = vi.spyOn(globalThis, 'fetch');
  onTestFinished(() => sent.mockRestore());
  const { signal } = new AbortController();
  await expect(resilientFetch(again, { timeoutMs: 30 })(server.url, { method, signal })).rejects.toThrow(TimeoutError);
  expect(sent).toHaveBeenCalledTimes(times);
  await expect.poll(server.open).toBe(0);
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

test('an attempt has 10 s by default', async () => {
  vi.useFakeTimers();
  vi.stubGlobal('fetch', () => new Promise(() => {}));
  onTestFinished(() => void vi.useRealTimers().unstubAllGlobals());
  const failure = resilientFetch()('http://127.0.0.1/', { method: 'POST' }).catch((error) => error);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(await failure).toEqual(new TimeoutError(10_000));
});

test('a malformed request is a TypeError that no policy sees', async () => {
  const spare = resilientFetch(pipeline(fallback(() => new Response('spare'), always)));
  await expect(spare('not a url')).rejects.toThrow(TypeError);
});

test('it can be installed as the global fetch', async () => {
  const { url, seen } = await busy();
  vi.stubGlobal('fetch', resilientFetch(again));
  onTestFinished(() => void vi.unstubAllGlobals());
  await fetch(url);
  expect(seen).toHaveLength(3);
});

describe('a global fetch that calls resilientFetch', () => {
  const replaceFetch = (replacement) => {
    vi.stubGlobal('fetch', replacement);
    onTestFinished(() => void vi.unstubAllGlobals());
  };

  test.each([
    ['made before it', (input, init) => request(input, init)],
    ['made for each request', (input, init) => resilientFetch(again)(input, init)],
    ['after a wait, with a new Request', async (input, init) => resilientFetch(again)(await new Request(input, init))],
  ])('%s runs the policy once', async (_, replacement) => {
    const { url, seen } = await busy();
    replaceFetch(replacement);
    const response = await fetch(url, { method: 'PUT', body: 'a' });
    expect(await response.text()).toBe('busy 3');
    await fetch(url, { method: 'POST', body: 'b' });
    expect(seen.map(({ body }) => body)).toEqual(['a', 'a', 'a', 'b']);
  });

  test('leaves another request that it makes under its own policy', async () => {
    const [api, tokens] = [await serve((response) => response.end()), await busy()];
    const builtIn = fetch;
    replaceFetch(async (input, init) => {
      if (input.url === api.url) await request(tokens.url);
      return builtIn(input, init);
    });
    await request(api.url);
    expect([api.seen.length, tokens.seen.length]).toEqual([1, 3]);
  });
});

describe('the caller’s signal', () => {
  test('aborts the wait for headers, from a Request too', async () => {
    const controller = new AbortController();
    const server = await serve(() => controller.abort('gone'));
    const input = new Request(server.url, { signal: controller.signal });
    await expect(request(input)).rejects.toBe('gone');
    expect(input.signal.aborted).toBe(true);
    await expect.poll(server.open).toBe(0);
  });

  test('aborts the body, even after a garbage collection', async () => {
    const controller = new AbortController();
    const server = await serve((response) => response.write('x'));
    const body = (await request(server.url, { signal: controller.signal })).text();
    await new Promise(setImmediate);
    collectGarbage();
    controller.abort();
    await expect(body).rejects.toMatchObject({ name: 'AbortError' });
    await expect.poll(server.open).toBe(0);
  });

  test('keeps no listener once bodies are read, cancelled or dropped', async () => {
    const { signal } = new AbortController();
    const { url } = await busy();
    const listeners = () => getEventListeners(signal, 'abort').length;
    const responses = await Promise.all(Array.from({ length: 20 }, () => request(url, { signal })));
    await Promise.all(responses.map((response, i) => (i % 2 ? response.text() : response.body?.cancel())));
    await expect.poll(listeners).toBe(0);

    await request(url, { signal }).then(() => {});
    await expect.poll(() => collectGarbage() ?? listeners()).toBe(0);
  });
});
