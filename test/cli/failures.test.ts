import { expect, test } from 'vitest';
import { readDuration } from '../../server/describe/duration.js';
import { operatorToken, viewerToken } from '../support/admin.js';
import { reservePort } from '../support/ports.js';
import { runCli, setUp } from './support.js';

test.each([
  ['90s', 90_000],
  ['1h30m', 5_400_000],
  ['1.5h', 5_400_000],
  [' 10 min ', 600_000],
  ['2 Days', 172_800_000],
  ['1 hour and 5 minutes', 3_900_000],
  ['250ms', 250],
])('%j is %i ms', (text, ms) => expect(readDuration(text)).toBe(ms));

test.each(['', '10', '1h30', '-5m', '0s', '1,5h', '1 month', '5m!', 'soon', '367d'])('%j is no duration', (text) =>
  expect(() => readDuration(text)).toThrow(),
);

test('a mistake exits 1 with its cause and fix, shows no secret, and changes nothing', async () => {
  const { admin } = await setUp();
  const unused = await reservePort();
  const cases = [
    { command: 'trip paymnets', says: /Did you mean "payments"/ },
    { command: 'trip paymnets --json', says: /^{"error":{"code":"NOT_FOUND".*}\n$/ },
    { command: 'trpi payments', says: /Did you mean trip/ },
    { command: 'trip payments --for 10', says: /10s, 10m or 10h/ },
    { command: 'bypass payments', says: /--for 30m, or --forever/ },
    { command: 'clear-patch breaker payments', says: /--all/ },
    { command: 'patch breaker payments openMS=5', says: /openMS is not a known field/ },
    { command: `trip ${operatorToken}`, says: /no breaker/ },
    { command: 'trip payments', token: viewerToken, says: /operator's secret/ },
    { command: 'status', token: '', says: /SWITCHGEAR_TOKEN is not set/ },
    { command: 'status', token: 'a-wrong-secret-for-tests', says: /does not accept/ },
    { command: 'status', url: `http://127.0.0.1:${unused.port}`, says: /ECONNREFUSED[\s\S]*SWITCHGEAR_URL/ },
    { command: 'status', url: admin.url.replace('//', '//me:secret-for-tests@'), says: /no password/ },
    { command: 'audit breaker', says: /Name the breaker too/ },
    { command: 'serve', says: /REDIS_URL must be set/ },
  ];
  for (const { command, url = admin.url, token, says } of cases) {
    const result = await runCli(url, command.split(' '), token);
    expect(result, command).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(says) });
    expect(result.stderr).not.toContain('secret-for-tests');
  }
  unused.release();
  expect((await admin.request('GET', '/v1/audit')).body.items).toEqual([]);
}, 120_000);
