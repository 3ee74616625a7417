import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { type RetryOptions, retry } from 'switchgear';
import { afterEach, beforeEach, expect, onTestFinished, vi } from 'vitest';

/** A loopback server for one test. `seen` has every request, and `open()` counts the unfinished responses. */
export async function serve(answer: (response: ServerResponse, count: number, request: IncomingMessage) => unknown) {
  const seen: { method?: string; headers: IncomingMessage['headers']; body: string }[] = [];
  let open = 0;
  const server = createServer(async (request, response) => {
    open++;
    response.on('close', () => open--);
    const body = await text(request).catch(() => '');
    answer(response, seen.push({ method: request.method, headers: request.headers, body }), request);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  onTestFinished(close);
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`, seen, open: () => open, close };
}

/** Runs the file's tests on a fake clock, and fails any that leaves a timer behind. */
export function useFakeClock() {
  beforeEach(() => {
    vi.useFakeTimers({
      now: Date.UTC(2030, 10, 6, 8, 49, 30),
      toFake: ['setTimeout', 'clearTimeout', 'Date', 'performance'],
    });
  });
  afterEach(() => {
    const left = vi.getTimerCount();
    vi.useRealTimers();
    vi.restoreAllMocks();
    vi.unstubAllEnvs();
    expect(left).toBe(0);
  });
}

/** Moves the fake clock until the call settles, and says how and when it did. */
export async function finish(call: Promise<unknown>) {
  const start = performance.now();
  let result: { value?: unknown; error?: unknown; at: number } | undefined;
  call.then(
    (value) => (result = { value, at: performance.now() - start }),
    (error) => (result = { error, at: performance.now() - start }),
  );
  await vi.advanceTimersByTimeAsync(0);
  while (result === undefined) await vi.advanceTimersToNextTimerAsync();
  return result;
}

/** The waits between the attempts of a call that always fails with `error`, on the fake clock. */
export async function waits(options: RetryOptions, error: unknown = httpError(503)) {
  const times: number[] = [];
  await finish(
    retry(options).execute(() => {
      times.push(performance.now());
      throw error;
    }),
  );
  return times.slice(1).map((time, index) => time - times[index]);
}

export const httpError = (status: number, headers = {}) =>
  Object.assign(new Error(`HTTP ${status}`), { status, headers });
export const hang = () => new Promise<never>(() => {});
export const elapse = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
export const failWith = (error: unknown) => vi.fn(() => Promise.reject(error));
export const always = { when: () => true };
