// Every change that the page can make: what it asks, what it sends, and what it says afterwards.
import type { LimiterInfo, PermitInfo, Usage } from '../../../../client/admin/schemas.js';
import type { Method } from '../data/api.js';
import type { Target } from '../data/route.js';
import type { Field } from './fields.js';
import { nest } from './fields.js';
import { type Setting, settingsOf } from './format.js';

const MINUTE_MS = 60_000;

export interface Change {
  target: Target;
  /** The button, and the start of the dialog's title. */
  verb: string;
  /** Between the verb and the target, in the title. */
  link?: string;
  done: string;
  consequence: string;
  danger?: boolean;
  method: Method;
  /** After the policy's own path. */
  route: string;
  /** Offers a choice of how long it lasts. No `defaultMs` starts on `forever`. */
  lasts?: { forever: string; defaultMs?: number };
  /** The fields' values go in the body under `key`. */
  form?: { key: 'options' | 'limits'; fields: Field[]; whenBlank: string };
  body?: object;
}

export const trip = (target: Target): Change => ({
  ...{ target, verb: 'Trip', done: 'Tripped', method: 'POST', route: '/trip', danger: true },
  consequence: 'Every replica refuses these calls. A timed trip ends in trial calls.',
  lasts: { forever: 'Until reset' },
});

export const bypass = (target: Target): Change => ({
  ...{ target, verb: 'Bypass', done: 'Bypassed', method: 'POST', route: '/bypass', danger: true },
  consequence: 'Every call goes through, and failures do not open the circuit. The dependency is unprotected.',
  lasts: { forever: 'Until reset', defaultMs: 15 * MINUTE_MS },
});

export const reset = (target: Target): Change => ({
  ...{ target, verb: 'Reset', done: 'Reset', method: 'POST', route: '/reset' },
  consequence: 'The circuit closes, and its hold and counts are cleared. If calls still fail, it opens again.',
});

export const revoke = (target: Target, { id, replica }: PermitInfo): Change => ({
  ...{ target, verb: 'Revoke', link: 'a permit of', done: 'Revoked a permit of', danger: true },
  ...{ method: 'DELETE', route: `/permits/${encodeURIComponent(id)}` },
  consequence: `Its place is freed now. The call on ${replica} has its signal aborted, but runs on if it ignores that.`,
});

export const ban = (target: Target): Change => ({
  ...{ target, verb: 'Ban', done: 'Banned', method: 'PUT', route: '/ban', danger: true },
  consequence: 'Every call of this subject is refused, even in shadow mode.',
  lasts: { forever: 'Until lifted', defaultMs: 60 * MINUTE_MS },
});

export const liftBan = (target: Target): Change => ({
  ...{ target, verb: 'Lift ban', link: 'on', done: 'Lifted the ban on', method: 'DELETE', route: '/ban' },
  consequence: "The subject's calls are counted against its limits again.",
});

export const clearUsage = (target: Target): Change => ({
  ...{ target, verb: 'Forget usage', link: 'of', done: 'Forgot the usage of', method: 'DELETE', route: '/usage' },
  consequence: 'What the subject has spent, and any lockout, is forgotten. A ban or override stays.',
});

export function override(target: Target, rules: LimiterInfo['rules'], current: Usage['override']): Change {
  const fields = Object.entries(rules).flatMap(([rule, numbers]) =>
    (['limit', 'windowMs', 'burst'] as const)
      .filter((option) => numbers[option] !== undefined)
      .map((option): Field => {
        const initial = current?.limits[rule]?.[option];
        return { path: [rule, option], initial, hint: numbers[option], resend: true };
      }),
  );
  return {
    ...{ target, verb: 'Override', link: 'the limits of', done: 'Overrode the limits of' },
    ...{ method: 'PUT', route: '/override' },
    consequence: 'These numbers beat any plan or patch, and replace an earlier override. A blank one is left alone.',
    lasts: { forever: 'Until removed' },
    form: { key: 'limits', fields, whenBlank: 'Fill in at least one number.' },
  };
}

export const clearOverride = (target: Target): Change => ({
  ...{ target, verb: 'Remove override', link: 'of', done: 'Removed the override of' },
  ...{ method: 'DELETE', route: '/override' },
  consequence: 'The subject goes back to its usual limits, and keeps what it has spent.',
});

export function patch({ kind, name }: Target, options: object | null): Change {
  const fields = settingsOf(options)
    .filter(({ field, value }) => typeof value === 'number' || field === 'shadow')
    .map(({ path, value }): Field => ({ path, initial: value as number | boolean }));
  return {
    ...{ target: { kind, name }, verb: 'Patch', done: 'Patched', method: 'PATCH', route: '/config' },
    consequence: 'Only the options you change are sent. They beat the declaration on every replica, across deploys.',
    lasts: { forever: 'Until removed' },
    form: { key: 'options', fields, whenBlank: 'Change at least one option.' },
  };
}

export const unpatch = ({ kind, name }: Target, { path, field }: Setting): Change => ({
  ...{ target: { kind, name }, verb: 'Remove', link: `the patch of ${field} from` },
  ...{ done: `Removed the patch of ${field} from`, method: 'PATCH', route: '/config' },
  consequence: 'Every replica goes back to the value it declares. Other patched options stay.',
  body: { options: nest([[path, null]]) },
});
