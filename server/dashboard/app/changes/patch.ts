// The changes that the page offers for any policy: patching its options, and removing a patch.

import type { LimiterInfo } from '../../../admin/schemas.js';
import { declaredShadow, notReachedText } from '../../../describe/patches.js';
import { nest, type Setting, settingsOf, valueText } from '../../../describe/settings.js';
import type { InfoByKind, Kind, Target } from '../../../describe/status.js';
import { type Edit, type Field, nameOf, textOf } from './fields.js';
import { numbersOf } from './limiter.js';
import type { Proposal, Trace } from './proposal.js';

type Policy = InfoByKind[Kind];

/** Options that take another's value until someone sets them. */
const FOLLOWS: Record<string, string> = {
  burst: 'limit',
  maxBlockMs: 'blockMs',
  maxOpenMs: 'openMs',
  slowCallRate: 'failureRate',
};

const leaderOf = (path: string[]): string | undefined => FOLLOWS[path.at(-1) ?? ''];

/** A patch's answer, and a read of its policy, both give the fields with the time at which each was set. */
const traceOf = (fields: (edits: Edit[]) => string[]): Trace<Policy> => ({
  route: '',
  fingerprintOf: ({ patch }, edits) =>
    fields(edits).map((name) => patch?.fields.find(({ field }) => field === name)?.at),
});

function fieldsOf(info: Policy): Field[] {
  const { options, patch, declarations } = info;
  const declared = new Map(settingsOf(declarations[0]?.options).map(({ field, value }) => [field, value as number]));
  return settingsOf(options)
    .filter(({ field, value }) => typeof value === 'number' || field === 'shadow')
    .map(({ path, field, value }): Field => {
      const initial = value as number | boolean;
      const removable = patch?.fields.some((patched) => patched.field === field && patched.value === value);
      if (field === 'shadow') return { path, initial, hint: 'as declared', removable, declared: declaredShadow(info) };
      // A plan that sets no burst has its rule's, which need not be the same as its limit.
      const leader = !declared.has(field) && path[0] !== 'plans' && leaderOf(path);
      if (leader) return { path, initial: removable ? initial : undefined, hint: `same as ${leader}`, removable };
      if (!removable) return { path, initial, hint: textOf(path, initial) };
      return { path, initial, hint: declared.has(field) ? textOf(path, declared.get(field)) : 'default', removable };
    });
}

function previewOf(edits: Edit[], fields: Field[]): string[] {
  const edited = new Map(edits.map(([path, value]) => [nameOf({ path }), value]));
  return fields.flatMap(({ path, initial, hint }) => {
    const field = nameOf({ path });
    const value = edited.get(field);
    if (value === null) return [`${field} leaves the patch, and is ${hint} again`];
    if (value !== undefined)
      return [`${field} ${value === initial ? 'stays' : 'becomes'} ${valueText({ field, value })}`];
    const leader = leaderOf(path);
    const follows = initial === undefined && leader && edited.has(nameOf({ path: path.with(-1, leader) }));
    return follows ? [`${field} changes with ${leader}`] : [];
  });
}

/** The dialog for every option, or with `only` for that one patched field. */
export function patch(kind: Kind, info: Policy, only?: string): Proposal {
  return patchFields(kind, info, fieldsOf(info), only);
}

/** Offers every number of the plan, also those that it leaves to the limiter's own rules. */
export function patchPlan(info: LimiterInfo, plan: string): Proposal {
  const fields = Object.entries(info.plans[plan] ?? {}).flatMap(([rule, numbers]) =>
    numbersOf(numbers).map((option): Field => {
      const path = ['plans', plan, rule, option];
      const removable = info.patch?.fields.some(({ field }) => field === nameOf({ path }));
      return {
        path,
        initial: numbers[option],
        hint: removable ? 'as declared' : textOf(path, numbers[option]),
        removable,
      };
    }),
  );
  return { ...patchFields('limiter', info, fields), link: `the plan ${plan} of` };
}

function patchFields(kind: Kind, info: Policy, fields: Field[], only?: string): Proposal {
  const shown = fields.filter((field) => only === undefined || nameOf(field) === only);
  const patched = shown.filter(({ removable }) => removable);
  const ends = (info.patch?.fields ?? [])
    .filter(({ field }) => patched.some((one) => nameOf(one) === field))
    .flatMap(({ expiresAt }) => expiresAt ?? []);
  return {
    target: { kind, name: info.name },
    ...(only === undefined ? { verb: 'Patch' } : { verb: 'Edit', link: `the patch of ${only} on` }),
    done: 'Patched',
    method: 'PATCH',
    route: '/config',
    consequence: 'Only the options you change are sent. They beat the declaration on every replica, across deploys.',
    lasts: { forever: 'Until removed', endsAt: ends.length > 0 ? Math.min(...ends) : null },
    trace: traceOf((edits) => edits.map(([path]) => nameOf({ path }))),
    notesOf: (answer: Policy, edits) => edits.flatMap(([path]) => notReachedText(answer, nameOf({ path })) ?? []),
    form: {
      key: 'options',
      fields: shown,
      whenBlank: patched.length > 0 ? 'Change an option, or how long the patch lasts.' : 'Change at least one option.',
      renewal: patched.map(({ path, initial }): Edit => [path, initial ?? null]),
      preview: (edits) => previewOf(edits, fields),
    },
  };
}

export const unpatch = ({ kind, name }: Target, { path, field }: Setting): Proposal => ({
  target: { kind, name },
  verb: 'Remove',
  link: `the patch of ${field} from`,
  done: `Removed the patch of ${field} from`,
  method: 'PATCH',
  route: '/config',
  consequence: 'Every replica goes back to the value it declares. Other patched options stay.',
  body: { options: nest([[path, null]]) },
  trace: traceOf(() => [field]),
});
