import { ConfigError } from '../../client/core/errors.js';
import { fieldsOf, hasFields, typeOf } from '../../client/core/validate.js';
import type { Entry, SignedField } from './catalog.js';
import { type AdminKind, everyRunning, misfit, undeclared } from './policy.js';

/** As deep as `rules.<name>.limit`. */
const MAX_DEPTH = 3;

/** One option to set, or with `null` to take out of the patch. */
export interface Edit {
  path: string[];
  value: number | boolean | null;
}

const fieldOf = (path: readonly string[]): string => ['options', ...path].join('.');

const isUnder = (path: readonly string[], parent: readonly string[]): boolean =>
  parent.every((step, depth) => path[depth] === step);

export function editsOf(options: object, known: readonly string[], parent: string[] = []): Edit[] {
  const entries = fieldsOf(options, known).filter(([, value]) => value !== undefined);
  if (entries.length === 0) throw new ConfigError(fieldOf(parent), 'must name at least one option');
  return entries.flatMap(([step, value]): Edit[] => {
    const path = [...parent, step];
    if (value === null || typeof value === (path.join() === 'shadow' ? 'boolean' : 'number'))
      return [{ path, value } as Edit];
    if (hasFields(value) && path.length < MAX_DEPTH) return editsOf(value, known, path);
    const isRuleName = parent.join() === 'rules';
    if (!isRuleName && !known.includes(step)) {
      throw new ConfigError(fieldOf(path), `is not a known field (known: ${known.join(', ')})`);
    }
    const problem =
      step === 'shadow'
        ? `must be true or false, not ${typeOf(value)}`
        : `must be a number, not ${typeOf(value)}: only numbers and shadow can be patched`;
    throw new ConfigError(fieldOf(path), problem);
  });
}

/** The policy's patch after the edits. Throws `ConfigError` unless it fits at least one declaration. */
export function merge<Settings>(
  adminKind: AdminKind<Settings>,
  entry: Entry,
  edits: readonly Edit[],
  signature: Omit<SignedField, 'path' | 'value'>,
): SignedField[] {
  const [running] = everyRunning(adminKind, entry);
  const options = running && adminKind.withDefaults(running);
  let fields = entry.patch;
  for (const { path: given, value } of edits) {
    const path = (running && adminKind.locate?.(given, running.options)) ?? given;
    // A field is dropped under either spelling, in case the declaration changed form after it was set.
    const kept = fields.filter((field) => !isUnder(field.path, path) && !isUnder(field.path, given));
    if (value === null && kept.length === fields.length && options && !has(options, path)) {
      throw new ConfigError(fieldOf(given), 'is not in the patch');
    }
    fields = value === null ? kept : [...kept, { path, value, ...signature }];
  }

  const problem = problemWith(adminKind, entry, fields);
  // A patch that already fits nothing can be taken apart one field at a time.
  const tidying = edits.every(({ value }) => value === null) && problemWith(adminKind, entry, entry.patch);
  if (!problem || tidying) return fields;
  // The schema would complain of what an undeclared rule lacks, rather than of its name.
  const stray = options && fields.map(({ path }) => path.slice(0, -1)).find((parent) => !has(options, parent));
  throw stray ? new ConfigError(fieldOf(stray), `is not in the ${adminKind.name}'s declaration`) : problem;
}

function has(options: object, path: readonly string[]): boolean {
  const found = path.reduce<unknown>((at, step) => Object.getOwnPropertyDescriptor(Object(at), step)?.value, options);
  return found !== undefined;
}

function problemWith<Settings>(
  adminKind: AdminKind<Settings>,
  entry: Entry,
  fields: SignedField[],
): ConfigError | undefined {
  const misfits = entry.declarations.map(({ options }) => misfit(adminKind.kind, options, fields));
  if (misfits.includes(undefined)) return undefined;
  const [first] = misfits;
  if (!first) return undeclared('options', adminKind.name);
  return new ConfigError(fieldOf([first.field]), first.message.slice(first.field.length + 1));
}
