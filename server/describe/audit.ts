// An audit record, in words: what was done to whom, and what it changed.
import type { AuditRecord } from '../admin/schemas.js';
import { author, period, type TimeFormat } from './format.js';
import { settingsOf, settingsText, valueText } from './settings.js';
import type { Status, Target } from './status.js';

const DEEDS: Record<AuditRecord['action'], string> = {
  trip: 'tripped',
  bypass: 'bypassed',
  reset: 'reset',
  patch: 'patched',
  'clear-patch': 'cleared the patch of',
  override: 'overrode',
  'clear-override': 'removed the override of',
  ban: 'banned',
  'clear-ban': 'lifted the ban on',
  'assign-plan': 'assigned a plan to',
  'clear-plan': 'removed the assigned plan of',
  'clear-usage': 'forgot the usage of',
  revoke: 'revoked a permit of',
  import: 'imported into',
};

const MISHAPS: Partial<Record<AuditRecord['outcome'], Status>> = {
  failed: { tone: 'bad', label: 'Failed' },
  unknown: { tone: 'warn', label: 'Outcome unknown' },
  pending: { tone: 'warn', label: 'Pending' },
};

interface Difference {
  field: string;
  before: string;
  after: string;
}

/** A hold, ban, override or assignment. */
interface Control {
  type?: string;
  plan?: string;
  limits?: object;
  by: string | null;
  expiresAt: number | null;
}

const isControl = (value: unknown): value is Control => Object.hasOwn(Object(value), 'expiresAt');

export function targetOf({ kind, name, subject, request }: AuditRecord): Target {
  return {
    kind,
    name,
    subject,
    member: request.member as string | undefined,
    allSubjects: request.allSubjects === true,
  };
}

/** The words that go before and after the record's target. A change that was not applied was only asked for. */
export function deedOf({ action, request, outcome }: AuditRecord): { verb: string; lasting: string; mishap?: Status } {
  const lasting = typeof request.forMs === 'number' ? ` for ${period(request.forMs)}` : '';
  const mishap = MISHAPS[outcome];
  return mishap ? { verb: `asked to ${action}`, lasting, mishap } : { verb: DEEDS[action], lasting };
}

function controlText({ type, plan, limits, by, expiresAt }: Control, time: TimeFormat): string {
  const end = expiresAt === null ? 'with no end' : `until ${time(expiresAt)}`;
  return `${type ?? plan ?? (settingsText(limits) || 'set')} by ${author(by)}, ${end}`;
}

function valuesOf(state: object | null, time: TimeFormat): Map<string, string> {
  return new Map(
    Object.entries(state ?? {}).flatMap(([field, value]): [string, string][] => {
      if (isControl(value)) return [[field, controlText(value, time)]];
      return settingsOf({ [field]: value })
        .filter((setting) => setting.value !== null && !/^permit\..*At$/.test(setting.field))
        .map((setting) => [setting.field, valueText(setting)]);
    }),
  );
}

export function differencesOf(
  { before, after }: Pick<AuditRecord, 'before' | 'after'>,
  time: TimeFormat,
): Difference[] {
  const was = valuesOf(before, time);
  const is = valuesOf(after, time);
  return [...new Set([...was.keys(), ...is.keys()])]
    .map((field) => ({ field, before: was.get(field) ?? 'none', after: is.get(field) ?? 'none' }))
    .filter((difference) => difference.before !== difference.after);
}

/** A line for each thing that changed. If the state afterwards is not on record, the error or the request stands in. */
export function effectsOf(record: AuditRecord, time: TimeFormat): string[] {
  if (!record.after) {
    const { reason: _, ...request } = record.request;
    return [record.error ?? settingsText(request)];
  }
  const lines = differencesOf(record, time).map(({ field, before, after }) => `${field}: ${before} -> ${after}`);
  return lines.length > 0 ? lines : ['The same before and after'];
}
