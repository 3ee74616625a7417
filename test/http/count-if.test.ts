import { describe, expect, test, vi } from 'vitest';
import { connect, testClock } from '../support/gear.js';
import { until } from '../support/until.js';
import { frameworks, get, Status, statuses } from './frameworks.js';

const LOGINS = { algorithm: 'sliding-log', limit: 3, windowMs: 60_000, blockMs: 600_000 };
const isFailure = (_request, response) => (response.statusCode ?? response.status) >= 400;

describe.each(frameworks)('countIf in $name', ({ rateLimit, serve, header }) => {
  /** A login's password is checked only once `held` has settled. */
  async function start(countIf = isFailure, logger = undefined) {
    const limiter = (await connect({ clock: testClock(), logger })).limiter('login', LOGINS);
    const checks = { begun: 0, held: undefined };
    const handler = async (request) => {
      checks.begun++;
      await checks.held;
      return header('password')(request) === 'right' ? 'in' : new Status(401);
    };
    const url = await serve({
      use: [rateLimit({ limiter, subject: () => 'ann', countIf })],
      routes: { '/': { handler } },
    });
    const hold = () => {
      let release: (value?: unknown) => void;
      checks.held = new Promise((resolve) => {
        release = resolve;
      });
      return release;
    };
    const remains = (count) => until(async () => (await limiter.peek('ann')).remaining === count);
    return { url, checks, hold, remains };
  }

  test('only failures count, and parallel guesses cannot slip through', async () => {
    const { url, checks, hold, remains } = await start();
    expect(await statuses(5, url, { password: 'right' })).toEqual([200, 200, 200, 200, 200]);
    await remains(3);
    const release = hold();
    const answers = [];
    const guesses = Array.from({ length: 8 }, async () => answers.push((await get(url)).status));
    await until(() => answers.length === 5);
    release();
    await Promise.all(guesses);
    expect(answers).toEqual([429, 429, 429, 429, 429, 401, 401, 401]);
    expect(checks.begun).toBe(5 + 3);
    expect(await statuses(1, url, { password: 'right' })).toEqual([429]);
  });

  test('a double click on the last try leaves no lockout if the password was right', async () => {
    const { url, checks, hold, remains } = await start();
    await statuses(2, url);
    const release = hold();
    const first = get(url, { password: 'right' });
    await until(() => checks.begun === 3);
    expect((await get(url, { password: 'right' })).headers.get('retry-after')).toBe('600');
    release();
    expect((await first).status).toBe(200);
    await remains(1);
  });

  test('a countIf that throws is logged, and its request is answered and stays charged', async () => {
    const logger = { debug() {}, info() {}, warn() {}, error: vi.fn() };
    const { url, remains } = await start(() => Promise.reject(new Error('a bug')), logger);
    expect(await statuses(1, url, { password: 'right' })).toEqual([200]);
    await until(() => logger.error.mock.calls.length === 1);
    await remains(2);
  });
});
