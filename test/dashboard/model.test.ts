import { describe, expect, test } from 'vitest';
import { trip } from '../../server/dashboard/app/changes/breaker.js';
import { readEdits } from '../../server/dashboard/app/changes/fields.js';
import { unpatch } from '../../server/dashboard/app/changes/patch.js';
import { uptakeOf } from '../../server/dashboard/app/changes/receipt.js';
import { RateMeter, ratesOf } from '../../server/dashboard/app/data/rates.js';
import { statusOf } from '../../server/describe/policy.js';
import { nest } from '../../server/describe/settings.js';

function trafficOf(...readings: [at: number, totals: Record<string, number>][]) {
  const traffic = new RateMeter();
  for (const [at, totals] of readings) traffic.add(at, totals);
  return traffic;
}

describe('a rate', () => {
  test('is unknown after one reading, and then the difference over the time between', () => {
    expect(trafficOf([0, { allowed: 500 }]).rate('allowed')).toBeUndefined();
    expect(trafficOf([0, { allowed: 500 }], [2000, { allowed: 560 }]).rate('allowed')).toBe(30);
  });

  test('is unknown again, never negative, once Redis has lost its totals', () => {
    const traffic = trafficOf([0, { allowed: 500 }], [2000, { allowed: 560 }], [4000, { allowed: 3 }]);
    expect(traffic.rate('allowed')).toBeUndefined();
  });

  test('over time is 0 in a step with no calls, and is of the time so far in the step in progress', () => {
    const steps = [0, 120_000].map((at) => ({ at, counts: { allowed: 600 } }));
    const rates = (to: number) =>
      ratesOf({ from: 0, to, stepMs: 60_000, steps }).map(({ values }) => values.allowed ?? 0);
    expect(rates(130_000)).toEqual([10, 0, 60]);
    expect(rates(121_000)).toEqual([10, 0]);
  });
});

describe('a closed breaker that refuses calls', () => {
  const traffic = trafficOf([10_000, { refused: 0 }], [12_000, { refused: 8 }]);
  const closed = { state: 'closed', hold: null, lastTrip: null, declarations: [], replicas: 1, now: 12_000 };

  test("needs attention, since some subjects' circuits are open", () => {
    expect(statusOf({ ...closed, since: null }, String, traffic.latest)).toMatchObject({
      tone: 'warn',
      label: 'Refusing',
    });
  });

  test('does not if the refusals may date from before it closed', () => {
    expect(statusOf({ ...closed, since: 11_000 }, String, traffic.latest)).toMatchObject({
      tone: 'ok',
      label: 'Closed',
    });
  });
});

describe('a change made at 10,000', () => {
  const target = { kind: 'breaker', name: 'payments' } as const;
  const changes = { trip: trip(target), patch: unpatch(target, { path: ['openMs'], field: 'openMs', value: 1 }) };

  test.each([
    ['trip', 11_000, { lastSeenAt: 10_400 }, 'checked in since'],
    ['trip', 11_000, { lastSeenAt: 9900 }, 'waiting'],
    ['trip', 15_000, { lastSeenAt: 9900 }, 'not heard from'],
    ['trip', 25_000, { id: 'another' }, 'has left, or lost Redis'],
    ['patch', 11_000, {}, 'on revision 7'],
    ['patch', 11_000, { revision: 6 }, 'still on revision 6'],
    ['patch', 11_000, { ignoredPatches: [target] }, 'ignores the patch'],
  ] as const)('%s, at %d, on a replica with %j: %s', (which, now, replica, text) => {
    const items = [{ id: 'one', lastSeenAt: 10_500, revision: 7, ignoredPatches: [], ...replica }];
    expect(
      uptakeOf({ change: changes[which], at: 10_000 }, 'one', { items, vanished: [], revision: 7, now }).text,
    ).toBe(text);
  });
});

describe('a typed number', () => {
  function read(text: string) {
    const form = new FormData();
    form.set('options.trip.failures', text);
    const edits = readEdits('options', [{ path: ['trip', 'failures'], initial: 5 }], form);
    return edits.length > 0 ? nest(edits) : undefined;
  }

  test.each([
    [' 12 ', 12],
    ['30,000', 30_000],
    ['1_000_000', 1_000_000],
    ['.5', 0.5],
    ['0', 0],
  ])('%j is %d', (text, failures) => expect(read(text)).toEqual({ trip: { failures } }));

  test.each(['0,5', '0,500', '10s', '-1', '.'])('%j is refused', (text) => {
    expect(() => read(text)).toThrow('trip.failures must be a number');
  });

  test.each(['5', ''])("%j changes nothing, so it is not sent over a colleague's patch", (text) => {
    expect(read(text)).toBeUndefined();
  });
});
