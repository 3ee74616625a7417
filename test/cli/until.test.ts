import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { readTerm } from '../../server/describe/until.js';
import { runCli, setUp } from './support.js';

beforeAll(() => void vi.stubEnv('TZ', 'Europe/Berlin'));
afterAll(() => void vi.unstubAllEnvs());

/** A Friday, at 14:00 in Berlin. The clocks go forward on Sunday. */
const NOW = Date.parse('2027-03-26T13:00Z');

test.each([
  ['until 18:00', '2027-03-26T17:00Z'],
  [' Until  6 PM ', '2027-03-26T17:00Z'],
  ['18:00 UTC', '2027-03-26T18:00Z'],
  ['till 9:30', '2027-03-27T08:30Z'],
  ['until 12am', '2027-03-26T23:00Z'],
  ['until midnight', '2027-03-26T23:00Z'],
  ['tomorrow at noon', '2027-03-27T11:00Z'],
  ['until 9am Monday', '2027-03-29T07:00Z'],
  ['until fri', '2027-04-01T22:00Z'],
  ['until 15 Jan', '2028-01-14T23:00Z'],
  ['April 1st, 18:00', '2027-04-01T16:00Z'],
  ['until 29 Feb', '2028-02-28T23:00Z'],
  ['2027-04-01', '2027-03-31T22:00Z'],
  ['2027-04-01T18:00:05Z', '2027-04-01T18:00:05Z'],
])('%j ends at %s', (text, end) => expect(readTerm(text, NOW)).toEqual({ endsAt: Date.parse(end) }));

test.each(['90 min', 'for 1h30m', '1 hour, 30 minutes'])('%j is a duration', (text) =>
  expect(readTerm(text, NOW)).toEqual({ forMs: 5_400_000 }),
);

test.each([
  ['until', 'Write an end'],
  ['until 18', 'Write an end'],
  ['until 1/2', 'Write an end'],
  ['until 18:00 EST', 'Write an end'],
  ['until 18:00+02:00', 'Write an end'],
  ['until 25:00', 'no time of day'],
  ['until 31 Apr', 'no day'],
  ['until today 9:00', 'has passed'],
  ['until 15 Jan 2030', 'within 366 days'],
  ['1:30', 'or a duration'],
  ['1 month', 'Write a duration'],
])('%j is refused', (text, message) => expect(() => readTerm(text, NOW)).toThrow(message));

test('the CLI shows an end, and the change lasts until then', async () => {
  const { admin, payments } = await setUp();
  const end = `${new Date(Date.now() + 7_200_000).toISOString().slice(0, 16)}:00Z`;
  const { code, stderr } = await runCli(admin.url, ['trip', 'payments', '--until', `${end.slice(11, 16)} UTC`]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.stringContaining(end) });
  const late = Number((await payments.status()).hold?.expiresAt) - Date.parse(end);
  expect(Math.abs(late)).toBeLessThan(30_000);
});
