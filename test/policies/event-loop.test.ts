import { fallback, gather, shedLoad, timeout } from 'switchgear';
import { expect, test } from 'vitest';
import { always } from './support.js';

/** Far more calls than fit in a few milliseconds. It ends a loop that would otherwise freeze the test. */
const MAX_CALLS = 50_000;

const down = new Error('down');
const refuse = () => Promise.reject(down);
const [full, spare] = [shedLoad({ maxInFlight: 0 }), fallback(() => 'spare', always)];
const reserved = timeout(60_000, { reserveMs: 60_000 });

test.each([
  ['shedLoad refuses', () => full.execute(refuse)],
  ['a timeout has no time for', (context) => reserved.execute(refuse, context)],
  ['a fallback catches', () => spare.execute(refuse)],
  ['gather gives a default', () => gather({ optional: { reviews: { run: refuse, default: [] } } })],
])('timers keep running during a loop of calls that %s', async (_, call) => {
  const hasFired = await timeout(60_000).execute(async (context) => {
    let fired = false;
    setTimeout(() => (fired = true), 1);
    for (let calls = 0; !fired && calls < MAX_CALLS; calls++) await call(context).catch(() => {});
    return fired;
  });
  expect(hasFired).toBe(true);
});
