// The export file: making one from what is stored, and checking one that is given back.
import { Type } from '@sinclair/typebox';
import { ConfigError } from '../../client/core/errors.js';
import type { PolicyKind } from '../../client/core/events.js';
import { Strict } from '../../client/core/options.js';
import { yieldIfDue } from '../../client/core/timers.js';
import { checkName, checkSubject, hasFields, MAX_DURATION_MS, validate } from '../../client/core/validate.js';
import { breakers } from './breakers.js';
import { bulkheads } from './bulkheads.js';
import { type Roster, readPolicy, readRoster, type StoredPolicy } from './catalog.js';
import type { AdminContext } from './context.js';
import { type HoldTarget, readHold } from './holds.js';
import { type Mark, parseMark, readAllPages } from './indexes.js';
import { limiters } from './limiters.js';
import { typeOfOption } from './patches.js';
import type { AdminKind } from './policy.js';
import { ExportDocument, ExportEntry } from './schemas.js';
import { describeControls, readControl, type SubjectTarget } from './usage.js';

export const ADMIN_KINDS: Record<PolicyKind, AdminKind> = { breaker: breakers, limiter: limiters, bulkhead: bulkheads };

/** The Redis that made the export may have had a clock that ran ahead of this one. */
const CLOCK_MARGIN_MS = 86_400_000;
const MAX_QUOTED_LENGTH = 80;

/** Entries are checked one at a time, so that an error can name its entry. */
const Envelope = Strict({ ...ExportDocument.properties, entries: Type.Array(Type.Unknown()) });

/** The fields that only some types of entry have. */
const TYPE_FIELDS = ['subject', 'allSubjects', 'path', 'value', 'limits', 'plan'] as const;
type TypeField = (typeof TYPE_FIELDS)[number];

const SHAPES: Record<ExportEntry['type'], { kind?: PolicyKind; required: TypeField[]; optional?: TypeField[] }> = {
  trip: { kind: 'breaker', required: [], optional: ['subject', 'allSubjects'] },
  bypass: { kind: 'breaker', required: [], optional: ['subject', 'allSubjects'] },
  patch: { required: ['path', 'value'] },
  override: { kind: 'limiter', required: ['subject', 'limits'] },
  ban: { kind: 'limiter', required: ['subject'] },
  assignment: { kind: 'limiter', required: ['subject', 'plan'] },
};

/** Follows the marks, so it needs no scan. A change that is made meanwhile may be missed. */
export async function exportAll(context: AdminContext): Promise<ExportDocument> {
  const roster = await readRoster(context);
  const holds: ExportEntry[] = [];
  const others: ExportEntry[] = [];
  for await (const marks of readAllPages(context, context.runtime.fleetKeys.marks)) {
    const found = await Promise.all(marks.map((mark) => readMarked(context, parseMark(mark), roster)));
    for (const entry of found.flat()) (isHold(entry) ? holds : others).push(entry);
  }
  return { version: 1, exportedAt: context.runtime.now(), entries: holds.concat(others) };
}

async function readMarked(context: AdminContext, mark: Mark, roster: Roster): Promise<ExportEntry[]> {
  const { kind, name, what, subject } = mark;
  switch (what) {
    case 'hold':
    case 'all-subjects':
      return readHoldEntries(context, { name, subject, allSubjects: what === 'all-subjects' });
    case 'subject':
    case 'plan': {
      // A subject may have both marks, and each entry belongs to one of them.
      const entries = await readControlEntries(context, { name, subject: subject as string });
      return entries.filter(({ type }) => (type === 'assignment') === (what === 'plan'));
    }
    case 'patch': {
      const policy = await readPolicy(context, kind, name, roster);
      return policy ? patchEntries(kind, policy) : [];
    }
    default:
      return [];
  }
}

/** One entry, or none. */
export async function readHoldEntries(context: AdminContext, target: HoldTarget): Promise<ExportEntry[]> {
  const hold = await readHold(context, target);
  if (!hold) return [];
  const { name, subject, allSubjects } = target;
  const { type, by, reason, since: at, expiresAt } = hold;
  const scope = allSubjects ? { allSubjects } : subject !== undefined && { subject };
  return [{ type, kind: 'breaker', name, ...scope, by, reason, at, expiresAt }];
}

export async function readControlEntries(context: AdminContext, target: SubjectTarget): Promise<ExportEntry[]> {
  const { name, subject } = target;
  const { override, baseOverride, ban, assignment } = describeControls(subject, await readControl(context, target));
  const entries: ExportEntry[] = [];
  if (baseOverride) entries.push({ type: 'override', kind: 'limiter', name, subject, ...baseOverride });
  if (override) entries.push({ type: 'override', kind: 'limiter', name, subject, ...override });
  if (ban) entries.push({ type: 'ban', kind: 'limiter', name, subject, ...ban });
  if (assignment) entries.push({ type: 'assignment', kind: 'limiter', name, subject, ...assignment });
  return entries;
}

export function patchEntries(kind: PolicyKind, { name, patch }: StoredPolicy): ExportEntry[] {
  return patch.map(({ path, value, by, reason, at, expiresAt }) => {
    return { type: 'patch', kind, name, path, value, by, reason, at, expiresAt };
  });
}

export function isHold({ type }: ExportEntry): boolean {
  return type === 'trip' || type === 'bypass';
}

/** Equal for entries that would replace each other. */
export function placeOf(entry: ExportEntry): string {
  const { type, kind, name, subject, allSubjects, path, expiresAt } = entry;
  const isTemporaryOverride = type === 'override' && expiresAt !== null;
  return JSON.stringify([
    isHold(entry) ? 'hold' : type,
    kind,
    name,
    subject,
    Boolean(allSubjects),
    path,
    isTemporaryOverride,
  ]);
}

/** The document's entries. Throws a `ConfigError` that names the first bad one. It needs no declaration. */
export async function checkExport(document: unknown, now: number): Promise<ExportEntry[]> {
  if (!hasFields(document) || !('entries' in document)) {
    throw new ConfigError('entries', 'is required: this is not a Switchgear export');
  }
  if (document.version !== 1) {
    throw new ConfigError('version', 'must be the number 1. Is the export from a later release?');
  }
  const firstIndexes = new Map<string, number>();
  const entries: ExportEntry[] = [];
  for (const [index, given] of validate(Envelope, document).entries.entries()) {
    await yieldIfDue();
    const at = `entries.${index}`;
    try {
      const entry = validate(ExportEntry, given, at);
      checkShape(entry, at);
      checkValues(entry, at, now);
      const place = placeOf(entry);
      const first = firstIndexes.get(place);
      if (first !== undefined) throw new ConfigError(at, `sets the same thing as entries.${first}`);
      firstIndexes.set(place, index);
      entries.push(entry);
    } catch (error) {
      if (error instanceof ConfigError) error.message += ` (${quoteEntry(given, index)})`;
      throw error;
    }
  }
  return entries;
}

function quoteEntry(given: unknown, index: number): string {
  const { type, name, subject, path } = Object(given);
  const words = [type, name, subject, Array.isArray(path) && path.join('.')]
    .filter((word) => typeof word === 'string')
    .map((word) => JSON.stringify(word.slice(0, MAX_QUOTED_LENGTH)));
  return [`entry number ${index + 1}`, words.join(' ')].filter(Boolean).join(': ');
}

function checkShape(entry: ExportEntry, at: string): void {
  const { kind = entry.kind, required, optional = [] } = SHAPES[entry.type];
  if (entry.kind !== kind) throw new ConfigError(`${at}.kind`, `must be '${kind}' for this type`);
  for (const field of TYPE_FIELDS) {
    const isGiven = entry[field] !== undefined;
    if (optional.includes(field) || isGiven === required.includes(field)) continue;
    throw new ConfigError(`${at}.${field}`, isGiven ? 'does not go with this type' : 'is required');
  }
  if (entry.allSubjects && entry.subject !== undefined) {
    throw new ConfigError(`${at}.allSubjects`, 'cannot go with subject');
  }
}

function checkValues(entry: ExportEntry, at: string, now: number): void {
  const { name, subject, by, reason, expiresAt, limits, plan } = entry;
  checkName(name, `${at}.name`);
  if (subject !== undefined) checkSubject(subject, `${at}.subject`);
  if (plan !== undefined) checkName(plan, `${at}.plan`);
  if (by !== null) checkName(by, `${at}.by`);
  if (reason?.isWellFormed() === false) throw new ConfigError(`${at}.reason`, 'must be well-formed Unicode');
  for (const field of ['at', 'expiresAt'] as const) {
    // Ten digits of milliseconds fall in early 1970, so the entry would be skipped as ended.
    if (String(entry[field]).length === 10) {
      throw new ConfigError(`${at}.${field}`, 'must be in milliseconds, not seconds');
    }
  }
  if (expiresAt !== null && expiresAt > now + MAX_DURATION_MS + CLOCK_MARGIN_MS) {
    throw new ConfigError(`${at}.expiresAt`, 'must be within 366 days, or null for no end');
  }
  if (limits) {
    const rules = Object.entries(limits);
    for (const [rule] of rules) checkName(rule, `${at}.limits`);
    if (rules.length === 0 || rules.some(([, numbers]) => Object.keys(numbers).length === 0)) {
      throw new ConfigError(`${at}.limits`, 'must name at least one rule, and set limit, windowMs or burst for each');
    }
  }
  if (entry.type === 'patch') checkOption(entry, at);
}

function checkOption({ kind, path = [], value = 0 }: ExportEntry, at: string): void {
  const known = ADMIN_KINDS[kind].optionNames ?? [];
  if (!known.includes(path.at(-1) as string)) {
    throw new ConfigError(`${at}.path`, `is not an option of a ${kind} (known: ${known.join(', ')})`);
  }
  if (typeof value !== typeOfOption(path)) {
    throw new ConfigError(`${at}.value`, 'must be true or false for shadow, and a number for any other option');
  }
}
