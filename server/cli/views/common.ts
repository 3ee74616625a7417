import type { LimiterInfo } from '../../admin/schemas.js';
import { exactly, roughly } from '../duration.js';
import { facts, sections, table } from '../table.js';
import { clipped, joined, Line, type Part, quoted, shellWord, styled } from '../text.js';

/** The audit log and `--json` have the whole reason. */
const REASON_LENGTH = 120;
const NAMES_SHOWN = 10;

export const ALL_SUBJECTS = 'all subjects';

export type PolicyInfo = Omit<LimiterInfo, 'rules'>;

export interface Provenance {
  by: string | null;
  reason: string | null;
  at: number | null;
  expiresAt: number | null;
}

export const count = (value: number | null = 0): string => value?.toLocaleString('en-US') ?? '?';

export const counted = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? '' : noun.endsWith('ch') ? 'es' : 's'}`;

/** A list that stays short in a fleet of a thousand. */
export function some(names: readonly string[]): string {
  const hidden = names.length - NAMES_SHOWN;
  return names.slice(0, NAMES_SHOWN).join(', ') + (hidden > 0 ? ` and ${count(hidden)} more` : '');
}

export const ago = (at: number, now: number): string => `${roughly(now - at)} ago`;

export const titled = (name: string, subject?: string | null): string => (subject ? `${name} [${subject}]` : name);

export function signed({ by, reason, at, expiresAt }: Provenance, now: number): Line {
  const who = joined([by && `by ${by}`, at !== null && ago(at, now)], ' ');
  const until = expiresAt === null ? 'no expiry' : `${roughly(expiresAt - now)} left`;
  return Line.of(joined([who, until]), reason && `: ${quoted(clipped(reason, REASON_LENGTH))}`);
}

/** In place of a state that would only be the default, and would hide a mistyped subject. */
export function nothingStored(kind: string, { name, subject }: { name: string; subject: string | null }): Part[] {
  const finder = kind === 'limiter' ? 'top' : `subjects ${kind}`;
  return [
    Line.of(styled('bold', titled(name, subject)), ': ', styled('yellow', 'Nothing is stored for this subject.')),
    `It is idle, or spelled differently: capitals count. To find subjects: switchgear ${finder} ${shellWord(name)}`,
  ];
}

/** Nested options as dotted paths, with values as they can be typed back. */
function flatten(options: object, prefix = ''): [path: string, value: string][] {
  return Object.entries(options).flatMap(([name, value]): [string, string][] => {
    if (typeof value === 'object' && value !== null) return flatten(value, `${prefix}${name}.`);
    return [
      [prefix + name, name.endsWith('Ms') && value !== null ? exactly(value).replaceAll(' ', '') : String(value)],
    ];
  });
}

export function assignments(options: object): string {
  return flatten(options)
    .map((setting) => setting.join('='))
    .join(' ');
}

export const isPatchIgnored = ({ declarations }: PolicyInfo): boolean =>
  declarations.some(({ patchIgnored }) => patchIgnored);

function ignoredPatch({ declarations }: PolicyInfo): Part {
  const ignoring = declarations.filter(({ patchIgnored }) => patchIgnored);
  if (ignoring.length === 0) return null;
  const who = ignoring.length === declarations.length ? 'every replica ignores' : 'some replicas ignore';
  return styled('yellow', `${who} the patch`);
}

/** What is unusual about a policy, whatever its kind. */
export function notes(policy: PolicyInfo): Line {
  const { options, patch, declarations, replicas } = policy;
  return joined([
    options?.shadow === true && styled('yellow', 'shadow: not enforced'),
    patch && `patched ${assignments(patch.options)}`,
    ignoredPatch(policy),
    declarations.length > 1 && `declared in ${declarations.length} ways`,
    replicas === 0 && 'no live replica',
  ]);
}

export function patchTable({ patch, now }: PolicyInfo): Line[] {
  return table(patch?.fields ?? [], {
    PATCH: ({ field, value }) => assignments({ [field]: value }),
    SET: (field) => signed(field, now),
  });
}

/** The part of a policy's page that every kind has. */
export function policyDetail(policy: PolicyInfo): Part[] {
  const totals = Object.entries(policy.counters).map(([name, value]) => `${name} ${count(value)}`);
  return sections(
    facts({ Options: policy.options && assignments(policy.options), Totals: joined(totals), Notes: notes(policy) }),
    patchTable(policy),
    table(policy.declarations, {
      REPLICAS: ({ replicas }) => some(replicas) || 'none live',
      DECLARED: ({ options, patchIgnored }) =>
        joined([assignments(options) || 'defaults', patchIgnored && 'ignores the patch']),
    }),
  );
}
