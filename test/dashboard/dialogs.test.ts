import { describe, expect, test } from 'vitest';
import { breakerChanges } from '../../server/dashboard/app/changes/breaker.js';
import { nameOf, textOf } from '../../server/dashboard/app/changes/fields.js';
import { override } from '../../server/dashboard/app/changes/limiter.js';
import { patch } from '../../server/dashboard/app/changes/patch.js';
import { bodyOf, initialText, readDraft } from '../../server/dashboard/app/changes/proposal.js';

const HOUR = 3_600_000;

/** What a dialog that was opened at 0 holds at 20,000, after this was typed into it. */
function draftOf(change, typed: Record<string, string> = {}) {
  const input = new FormData();
  for (const field of change.form?.fields ?? []) {
    input.set(`${change.form.key}.${nameOf(field)}`, typed[nameOf(field)] ?? textOf(field.path, field.initial));
  }
  if (change.lasts) input.set('forMs', typed.forMs ?? initialText(change.lasts, 0));
  return readDraft(change, input, 0, 20_000);
}

const sent = (change, typed?) => JSON.parse(JSON.stringify(bodyOf(change, draftOf(change, typed), 'why')));

describe('a patch', () => {
  const declared = { openMs: 90_500, trip: { failureRate: 0.5 } };
  const changeOf = (fields = []) =>
    patch('breaker', {
      name: 'payments',
      options: { ...declared, maxOpenMs: 90_500, probes: fields.length > 0 ? 4 : 1 },
      declarations: [{ options: declared }],
      patch: { fields },
    });
  const timed = changeOf([{ field: 'probes', value: 4, expiresAt: HOUR }]);

  test.each([
    [{}, {}],
    [{ openMs: '30s' }, { openMs: 30_000 }],
    [{ openMs: '1 hour and 5 minutes' }, { openMs: 3_900_000 }],
    [{ openMs: '2,500' }, { openMs: 2500 }],
    [{ 'trip.failureRate': '7%' }, { trip: { failureRate: 0.07 } }],
  ])('reads %j as %j', (typed, options) => expect(sent(changeOf(), typed).options).toEqual(options));

  test.each([
    [{ openMs: 'soon' }, 'openMs cannot be "soon"'],
    [{ forMs: 'until lunch' }, 'How long cannot be "until lunch"'],
    [{ forMs: 'until 00:00:10 UTC' }, 'That time has passed'],
    [{ forMs: '10' }, 'It needs a unit'],
  ])('refuses %j', (typed, message) => expect(() => sent(changeOf(), typed)).toThrow(message));

  test('lasts until a time that is typed', () =>
    expect(draftOf(changeOf(), { forMs: 'until 18:00 UTC' })).toMatchObject({
      forMs: 18 * HOUR - 20_000,
      endsAt: 18 * HOUR,
    }));

  test('says when an option that nobody set will follow the one that changes', () => {
    const change = changeOf();
    expect(change.form.preview(draftOf(change, { openMs: '5s' }).edits)).toEqual([
      'openMs becomes 5s',
      'maxOpenMs changes with openMs',
    ]);
  });

  test('keeps its end when it is edited', () =>
    expect(sent(timed, { probes: '2' })).toMatchObject({ forMs: HOUR - 20_000 }));
  test('is extended by a new time alone', () =>
    expect(sent(timed, { forMs: '4h' })).toMatchObject({ options: { probes: 4 }, forMs: 4 * HOUR }));
  test('is made permanent by a blank time', () =>
    expect(sent(timed, { forMs: '' })).toEqual({ options: { probes: 4 }, reason: 'why' }));
  test('loses a field that is blanked', () => expect(sent(timed, { probes: '' }).options).toEqual({ probes: null }));

  test('that ended while its dialog was open is not made permanent', () => {
    expect(() => sent(changeOf([{ field: 'probes', value: 4, expiresAt: 5000 }]), { probes: '2' })).toThrow('It ended');
  });
});

describe('an override', () => {
  const rules = { default: { limit: 10, windowMs: 1000, burst: 10 } };
  const changeOf = (limits, used = 0) =>
    override({ kind: 'limiter', name: 'api', subject: 'ada' }, rules, {
      ...{ limits: { default: { windowMs: 1000, ...limits } }, used: { default: used } },
      ...{ override: null, baseOverride: null, ban: null, lockedUntil: null, limitsKnown: true, quotas: {} },
    });
  const adviceOf = (change, typed) => change.form.advise(draftOf(change, typed).edits);

  test('leaves the numbers that were not changed to the plan', () => {
    expect(sent(changeOf({ limit: 50 }), { 'default.limit': '500' }).limits).toEqual({ default: { limit: 500 } });
  });

  test('of a calendar rule offers only its limit', () => {
    const monthly = { default: { limit: 10, windowMs: 1, period: 'month' } };
    const current = { limits: { default: { limit: 20 } }, at: 0, expiresAt: HOUR };
    const change = override({ subject: 'ada' }, monthly, {
      limits: monthly,
      override: current,
      lockedUntil: null,
      now: 0,
    });
    expect(change.form.fields.map(nameOf)).toEqual(['default.limit']);
    expect(sent(change, { 'default.limit': '30' }).limits).toEqual({ default: { limit: 30 } });
  });

  test('that is meant for a time is not made permanent by a blank', () => {
    expect(() => sent(changeOf({ limit: 50 }), { 'default.limit': '500', forMs: '' })).toThrow('Say how long');
  });

  test('with no end starts from the permanent one, and copies nothing from the temporary one', () => {
    const change = override({ subject: 'ada' }, rules, {
      ...{ limits: { default: { limit: 90, windowMs: 1000, burst: 30 } }, limitsKnown: true, quotas: {}, now: 0 },
      override: { limits: { default: { limit: 90 } }, at: 2, expiresAt: HOUR },
      lockedUntil: null,
      baseOverride: { limits: { default: { burst: 30 } }, at: 1, expiresAt: null },
    });
    expect(sent(change.scopes.at(-1).change, { 'default.windowMs': '2s' })).toEqual({
      limits: { default: { windowMs: 2000, burst: 30 } },
      expectedOverride: { at: 1 },
      reason: 'why',
    });
  });

  test('warns of a burst only if someone set it, and until it is raised', () => {
    const typed = { 'default.limit': '500' };
    expect(adviceOf(changeOf({ limit: 50 }), typed)).toEqual([]);
    expect(adviceOf(changeOf({ limit: 50, burst: 20 }), typed)).toMatchObject([{ fix: { value: 500 } }]);
    expect(adviceOf(changeOf({ limit: 50, burst: 20 }), { ...typed, 'default.burst': '100' })).toEqual([]);
  });

  test('warns when the new limit is already spent', () => {
    expect(adviceOf(changeOf({ limit: 50 }, 120), { 'default.limit': '100' })[0].text).toMatch('already used 120');
  });
});

test("a reset of a held breaker leaves its subjects' own holds, unless the operator chooses otherwise", () => {
  const hold = { type: 'trip', since: 7, by: 'bob' };
  const info = { name: 'hooks', subject: null, hold, allSubjectsHold: hold, openSubjects: 1, heldSubjects: 1 };
  const [trip, , reset] = breakerChanges(info);
  const body = { expectedHold: { type: 'trip', since: 7 }, reason: 'why' };
  expect([sent(trip), sent(reset)]).toEqual([body, body]);
  expect(sent(reset.scopes[1].change)).toEqual({ ...body, allSubjects: true, expectedSubjectHolds: [] });
});
