// An audit record, in words.
import type { AuditRecord } from '../../../admin/schemas.js';
import type { Target } from '../data/route.js';
import { clockTime, settingsOf, settingsText, valueText } from './format.js';
import type { Status } from './status.js';

export const DEEDS: Record<AuditRecord['action'], string> = {
  trip: 'tripped',
  bypass: 'bypassed',
  reset: 'reset',
  patch: 'patched',
  'clear-patch': 'cleared the patch of',
  override: 'overrode',
  'clear-override': 'removed the override of',
  ban: 'banned',
  'clear-ban': 'lifted the ban on',
  'clear-usage': 'forgot the usage of',
  revoke: 'revoked a permit of',
  import: 'imported into',
};

export const MISHAPS: Partial<Record<AuditRecord['outcome'], Status>> = {
  failed: { tone: 'bad', label: 'Failed' },
  unknown: { tone: 'warn', label: 'Outcome unknown' },
  pending: { tone: 'warn', label: 'Pending' },
};

export interface Difference {
  field: string;
  before: string;
  after: string;
}

/** A hold, ban or override. */
interface Signed {
  type?: string;
  limits?: object;
  by: string | null;
  expiresAt: number | null;
}

const isSigned = (value: unknown): value is Signed => Object.hasOwn(Object(value), 'expiresAt');

export function targetOf({ kind, name, subject, request }: AuditRecord): Target {
  return {
    kind,
    name,
    subject,
    member: request.member as string | undefined,
    allSubjects: request.allSubjects === true,
  };
}

function signedText({ type, limits, by, expiresAt }: Signed): string {
  const end = expiresAt === null ? 'with no end' : `until ${clockTime(expiresAt)}`;
  return `${type ?? (settingsText(limits) || 'set')} by ${by ?? 'an operator'}, ${end}`;
}

function valuesOf(state: object | null): Map<string, string> {
  return new Map(
    Object.entries(state ?? {}).flatMap(([field, value]): [string, string][] => {
      if (isSigned(value)) return [[field, signedText(value)]];
      return settingsOf({ [field]: value })
        .filter((setting) => setting.value !== null && !/^permit\..*At$/.test(setting.field))
        .map((setting) => [setting.field, valueText(setting)]);
    }),
  );
}

export function differencesOf({ before, after }: Pick<AuditRecord, 'before' | 'after'>): Difference[] {
  const [was, is] = [valuesOf(before), valuesOf(after)];
  return [...new Set([...was.keys(), ...is.keys()])]
    .map((field) => ({ field, before: was.get(field) ?? 'none', after: is.get(field) ?? 'none' }))
    .filter((difference) => difference.before !== difference.after);
}
