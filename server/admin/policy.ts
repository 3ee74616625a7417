import type { Static, TObject } from '@sinclair/typebox';
import { ConfigError } from '../../client/core/errors.js';
import type { PolicyKind } from '../../client/core/events.js';
import { applyFields, type PatchField } from '../../client/fleet/patch.js';
import type { Kind } from '../../client/fleet/registry.js';
import { type Entry, liveReplicas } from './catalog.js';
import type { AdminContext } from './context.js';
import type { Declaration, policyProperties } from './schemas.js';

/** A declaration with the patch on top, if it fits. */
export interface Running<Settings> {
  options: object;
  settings: Settings;
}

/** What the admin needs to know of breakers, limiters or bulkheads in general. */
export interface AdminKind<Settings> {
  readonly name: PolicyKind;
  readonly kind: Kind<Settings>;
  /** The options with their defaults, in the form they were declared in. */
  withDefaults(running: Running<Settings>): object;
  /** Where `path` is in this declaration, for options that have two spellings. */
  locate?(path: string[], declaration: object): string[];
}

export type PolicyInfo = Static<TObject<typeof policyProperties>>;

/** Why the fields do not fit the declaration, if they do not. */
export function misfit(kind: Kind, declaration: object, fields: readonly PatchField[]): ConfigError | undefined {
  try {
    kind.resolve(applyFields(declaration, fields));
    return undefined;
  } catch (error) {
    if (error instanceof ConfigError) return error;
    throw error;
  }
}

function patchFit(
  kind: Kind,
  declaration: object,
  fields: readonly PatchField[],
): Pick<Declaration, 'patchIgnored' | 'patchProblem'> {
  const problem = fields.length > 0 ? misfit(kind, declaration, fields) : undefined;
  if (!problem) return { patchIgnored: false };
  // The schema would complain of what an undeclared rule lacks, rather than of its name.
  const { rules = {} } = declaration as { rules?: object };
  const stray = fields.find(({ path: [first, rule = ''] }) => first === 'rules' && !Object.hasOwn(rules, rule));
  return { patchIgnored: true, patchProblem: stray ? `no rule named ${stray.path[1]} is declared` : problem.message };
}

/** What each declaration's replicas run, commonest first. One that only a later release understands is left out. */
export function everyRunning<Settings>(
  { kind }: AdminKind<Settings>,
  { declarations, patch }: Entry,
): Running<Settings>[] {
  return declarations.flatMap((declaration) => {
    const fits = patch.length > 0 && !misfit(kind, declaration.options, patch);
    const options = applyFields(declaration.options, fits ? patch : []);
    try {
      return [{ options, settings: kind.resolve(options) }];
    } catch (error) {
      if (error instanceof ConfigError) return [];
      throw error;
    }
  });
}

export function undeclared(field: string, kind: PolicyKind): ConfigError {
  return new ConfigError(field, `needs the ${kind}'s declaration, and no replica has declared it lately`);
}

export function countersOf(kind: Pick<Kind, 'counters'>, entry: Entry): Record<string, number> {
  return { ...Object.fromEntries(kind.counters.map((counter) => [counter, 0])), ...entry.counters };
}

/** The part of a response that every kind has, and the settings that its state is to be read with. */
export function describePolicy<Settings>(
  context: AdminContext,
  adminKind: AdminKind<Settings>,
  entry: Entry,
): { info: PolicyInfo; settings: Settings | undefined } {
  const { name, declarations, patch } = entry;
  const [running] = everyRunning(adminKind, entry);
  const fields = patch.map(({ path, ...field }) => ({ field: path.join('.'), ...field }));
  const info: PolicyInfo = {
    name,
    options: running ? { ...adminKind.withDefaults(running) } : null,
    declarations: declarations.map(({ options, replicas }) => ({
      options: { ...options },
      replicas: replicas.map(({ label }) => label).sort(),
      ...patchFit(adminKind.kind, options, patch),
    })),
    replicas: liveReplicas(entry),
    patch: patch.length > 0 ? { options: { ...applyFields({}, patch) }, fields } : null,
    counters: countersOf(adminKind.kind, entry),
    now: context.runtime.now(),
  };
  return { info, settings: running?.settings };
}
