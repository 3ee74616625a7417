import type { LimiterInfo } from '../../../client/admin/schemas.js';
import { exactly, roughly } from '../duration.js';
import { facts, sections, table } from '../table.js';
import { joined, Line, type Part, quoted, styled } from '../text.js';

export type PolicyInfo = Omit<LimiterInfo, 'rules'>;

export interface Provenance {
  by: string | null;
  reason: string | null;
  at: number | null;
  expiresAt: number | null;
}

export const count = (value: number | null = 0): string => value?.toLocaleString('en-US') ?? '?';

export const counted = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

export const ago = (at: number, now: number): string => `${roughly(now - at)} ago`;

export const titled = (name: string, subject?: string | null): string => (subject ? `${name} [${subject}]` : name);

export function signed({ by, reason, at, expiresAt }: Provenance, now: number): Line {
  const who = joined([by && `by ${by}`, at !== null && ago(at, now)], ' ');
  const until = expiresAt === null ? 'no expiry' : `${roughly(expiresAt - now)} left`;
  return Line.of(joined([who, until]), reason && `: ${quoted(reason)}`);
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

/** What is unusual about a policy, whatever its kind. */
export function notes({ options, patch, declarations, replicas }: PolicyInfo): Line {
  return joined([
    options?.shadow === true && styled('yellow', 'shadow: not enforced'),
    patch && `patched ${assignments(patch.options)}`,
    declarations.some(({ patchIgnored }) => patchIgnored) && styled('yellow', 'some replicas ignore the patch'),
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
      REPLICAS: ({ replicas }) => replicas.join(', ') || 'none live',
      DECLARED: ({ options, patchIgnored }) =>
        joined([assignments(options) || 'defaults', patchIgnored && 'ignores the patch']),
    }),
  );
}
