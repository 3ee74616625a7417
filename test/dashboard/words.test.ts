import { expect, test } from 'vitest';
import { trip } from '../../server/dashboard/app/changes/breaker.js';
import { endOf, fingerprintOf } from '../../server/dashboard/app/changes/receipt.js';
import { problemText } from '../../server/dashboard/app/data/api.js';
import { differencesOf } from '../../server/describe/audit.js';
import { episodesOf, tripText } from '../../server/describe/breaker.js';
import { shorten } from '../../server/describe/format.js';
import { ruleText } from '../../server/describe/limiter.js';
import { statusOf } from '../../server/describe/policy.js';

test('a trip rule names its slow calls', () => {
  const options = { trip: { failureRate: 0.5, windowMs: 10_000, slowCallMs: 2000, slowCallRate: 0.8 } };
  expect(tripText({ options })).toBe('50% failing or 80% slower than 2s in 10s');
});

test('a calendar rule is told by its period, not by the length of the present one', () => {
  const rule = { limit: 1000, windowMs: 2_678_400_000, period: 'month', timeZone: 'Europe/Oslo', anchorDay: 15 };
  expect(ruleText(rule)).toBe('1,000 per calendar month from day 15 (Europe/Oslo)');
});

test('a subject above the usual cap is not called full, since it may have a cap of its own', () => {
  const info = { subject: 'acme', active: 5, queued: 0, limit: 2, capFrom: 'unknown', declarations: [] };
  expect(statusOf(info, String)).toMatchObject({
    label: 'Busy',
    why: '5 permits held, 0 waiting. Its cap is known only while it has calls. The usual cap is 2',
  });
});

test('a timed trip that has ended says so', () => {
  const info = {
    state: 'half-open',
    lastTrip: { at: 0, cause: 'trip' },
    probes: { successes: 0 },
    declarations: [],
    now: 9000,
  };
  expect(statusOf(info, String)).toMatchObject({ label: 'Half-open', why: "An operator's timed trip has ended" });
});

test('probe cycles are folded in each outage, and a single one is not', () => {
  const cycle = [
    { to: 'open', cause: 'probe-failed' },
    { to: 'half-open', cause: 'open-elapsed' },
  ];
  const opened = { to: 'open', cause: 'failures' };
  const history = [...cycle, opened, { to: 'closed', cause: 'reset' }, ...cycle, ...cycle, ...cycle, opened];
  const episodes = episodesOf(
    { history: history.map((change, n) => ({ ...change, at: 100 - n })), outage: null },
    String,
  );
  expect(episodes.map(({ text }) => text.split(' since')[0])).toEqual([
    ...['A probe failed', 'The open period ended', 'Too many failures in the window'],
    ...['Reset', '3 probes failed', 'Too many failures in the window'],
  ]);
});

const held = { allSubjectsHold: { type: 'trip', since: 1000 } };

test.each([
  [{ state: undefined }, undefined],
  [{ state: held }, undefined],
  [{ state: held, dataId: 'new' }, undefined],
  [{ state: held, now: 61_000 }, expect.stringMatching('expired')],
  [{ state: { allSubjectsHold: { type: 'trip', since: 1500 } } }, expect.stringMatching('changed')],
  [{ state: { allSubjectsHold: null }, dataId: 'new' }, 'Redis has lost it.'],
  [{ state: null }, 'Redis has lost it.'],
])('the receipt of a trip for a minute, after %j', (sighting, end) => {
  const change = trip({ kind: 'breaker', name: 'payments' });
  const receipt = { change, at: 1000, forMs: 60_000, dataId: 'old', fingerprint: fingerprintOf(change, {}, held) };
  expect(endOf(receipt, { dataId: 'old', now: 2000, ...sighting })).toEqual(end);
});

test('a trip that replaces a trip has a before and an after', () => {
  const [before, after] = ['bob', 'alice'].map((by) => ({
    state: 'open',
    hold: { type: 'trip', by, expiresAt: null },
  }));
  expect(differencesOf({ before, after }, String)).toEqual([
    { field: 'hold', before: 'trip by bob, with no end', after: 'trip by alice, with no end' },
  ]);
});

test.each([
  ["OOM command not allowed when used memory > 'maxmemory'", 'Redis is out of memory.'],
  ['connect ECONNREFUSED', 'The admin server cannot reach Redis.'],
  ['LOADING the dataset', 'The admin server cannot use Redis.'],
])('%s', (message, headline) => {
  expect(problemText({ code: 'STORE_UNAVAILABLE', message })).toEqual([headline, expect.stringContaining(message)]);
});

test('a long label keeps both ends, and whole characters', () => {
  expect(shorten('checkout-7d9f8b6c5d-x2k😀', 9)).toBe('chec…x2k😀');
});
