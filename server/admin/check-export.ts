import { Type } from '@sinclair/typebox';
import { breakerKind } from '../../client/breaker/options.js';
import { bulkheadKind } from '../../client/bulkhead/options.js';
import { ConfigError } from '../../client/core/errors.js';
import { Strict } from '../../client/core/options.js';
import { yieldIfDue } from '../../client/core/timers.js';
import { checkName, checkSubject, hasFields, MAX_DURATION_MS, validate } from '../../client/core/validate.js';
import { limiterKind } from '../../client/limiter/options.js';
import { ExportDocument, ExportEntry } from './schemas.js';

export const KINDS = { breaker: breakerKind, limiter: limiterKind, bulkhead: bulkheadKind };

/** The Redis that made the export may have had a clock that ran ahead of this one. */
const CLOCK_MARGIN_MS = 86_400_000;
const MAX_QUOTED_LENGTH = 80;

/** Entries are checked one at a time, so that an error can name its entry. */
const Envelope = Strict({ ...ExportDocument.properties, entries: Type.Array(Type.Unknown()) });

const PARTICULAR_FIELDS = ['subject', 'allSubjects', 'path', 'value', 'limits'] as const;
type Field = (typeof PARTICULAR_FIELDS)[number];

const SHAPES: Record<ExportEntry['type'], { kind?: string; required: Field[]; optional?: Field[] }> = {
  trip: { kind: 'breaker', required: [], optional: ['subject', 'allSubjects'] },
  bypass: { kind: 'breaker', required: [], optional: ['subject', 'allSubjects'] },
  patch: { required: ['path', 'value'] },
  override: { kind: 'limiter', required: ['subject', 'limits'] },
  ban: { kind: 'limiter', required: ['subject'] },
};

/** The document's entries. Throws a `ConfigError` that names the first bad one. It needs no declaration. */
export async function checkExport(document: unknown, now: number): Promise<ExportEntry[]> {
  if (!hasFields(document) || !('entries' in document)) {
    throw new ConfigError('entries', 'is required: this is not a Switchgear export');
  }
  if (document.version !== 1)
    throw new ConfigError('version', 'must be the number 1. Is the export from a later release?');
  const firstIndexes = new Map<string, number>();
  const entries: ExportEntry[] = [];
  for (const [index, given] of validate(Envelope, document).entries.entries()) {
    await yieldIfDue();
    const at = `entries.${index}`;
    try {
      const entry = validate(ExportEntry, given, at);
      checkShape(entry, at);
      checkValues(entry, at, now);
      const target = targetOf(entry);
      const first = firstIndexes.get(target);
      if (first !== undefined) throw new ConfigError(at, `sets the same thing as entries.${first}`);
      firstIndexes.set(target, index);
      entries.push(entry);
    } catch (error) {
      if (error instanceof ConfigError) error.message += ` (${describe(given, index)})`;
      throw error;
    }
  }
  return entries;
}

/** Equal for entries that would replace each other. */
export function targetOf({ type, kind, name, subject, allSubjects, path }: ExportEntry): string {
  return JSON.stringify([type === 'bypass' ? 'trip' : type, kind, name, subject, Boolean(allSubjects), path]);
}

function describe(given: unknown, index: number): string {
  const { type, name, subject, path } = Object(given);
  const words = [type, name, subject, Array.isArray(path) && path.join('.')]
    .filter((word) => typeof word === 'string')
    .map((word) => JSON.stringify(word.slice(0, MAX_QUOTED_LENGTH)));
  return [`entry number ${index + 1}`, words.join(' ')].filter(Boolean).join(': ');
}

function checkShape(entry: ExportEntry, at: string): void {
  const { kind = entry.kind, required, optional = [] } = SHAPES[entry.type];
  if (entry.kind !== kind) throw new ConfigError(`${at}.kind`, `must be '${kind}' for this type`);
  for (const field of PARTICULAR_FIELDS) {
    const isGiven = entry[field] !== undefined;
    if (optional.includes(field) || isGiven === required.includes(field)) continue;
    throw new ConfigError(`${at}.${field}`, isGiven ? 'does not go with this type' : 'is required');
  }
  if (entry.allSubjects && entry.subject !== undefined) {
    throw new ConfigError(`${at}.allSubjects`, 'cannot go with subject');
  }
}

function checkValues(entry: ExportEntry, at: string, now: number): void {
  const { name, subject, by, reason, expiresAt, limits } = entry;
  checkName(name, `${at}.name`);
  if (subject !== undefined) checkSubject(subject, `${at}.subject`);
  if (by !== null) checkName(by, `${at}.by`);
  if (reason?.isWellFormed() === false) throw new ConfigError(`${at}.reason`, 'must be well-formed Unicode');
  for (const field of ['at', 'expiresAt'] as const) {
    // Ten digits of milliseconds fall in early 1970, so the entry would be skipped as ended.
    if (String(entry[field]).length === 10)
      throw new ConfigError(`${at}.${field}`, 'must be in milliseconds, not seconds');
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
  const known = KINDS[kind].optionNames ?? [];
  if (!known.includes(path.at(-1) as string)) {
    throw new ConfigError(`${at}.path`, `is not an option of a ${kind} (known: ${known.join(', ')})`);
  }
  if ((typeof value === 'boolean') !== (path.join() === 'shadow')) {
    throw new ConfigError(`${at}.value`, 'must be true or false for shadow, and a number for any other option');
  }
}
