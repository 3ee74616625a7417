// Works out what replicas run, as they do: a declaration with the patch on top, or without it if it does not fit.
// It also gives the part of a response that is the same for every kind of policy. It reads nothing from Redis.
import { ConfigError } from '../../client/core/errors.js';
import type { PolicyKind } from '../../client/core/events.js';
import { applyFields, type PatchField } from '../../client/fleet/patch.js';
import type { Kind } from '../../client/fleet/registry.js';
import { pipelineKind } from '../../client/named-pipeline.js';
import { countReplicas, type StoredPolicy } from './catalog.js';
import type { AdminContext } from './context.js';
import type { Declaration, PipelineInfo, PolicyInfo } from './schemas.js';

/** What the replicas of one declaration run. */
export interface Running<Settings> {
  options: object;
  settings: Settings;
}

/** The SDK's own account of breakers, limiters or bulkheads, with what only operators need. */
export interface AdminKind<Settings = unknown> extends Kind<Settings> {
  readonly name: PolicyKind;
  /** The options in the form that they were declared in. Every default comes from the SDK's own `settings`. */
  withDefaults(running: Running<Settings>): object;
  /** For options that have two spellings: the one that this declaration uses. */
  respell?(path: string[], declaration: object): string[];
}

/** The result of `check`, or the `ConfigError` that it throws. */
export function orConfigError<Result>(check: () => Result): Result | ConfigError {
  try {
    return check();
  } catch (error) {
    if (error instanceof ConfigError) return error;
    throw error;
  }
}

/** Why the fields do not fit the declaration, if they do not. */
export function patchError(kind: Kind, declaration: object, fields: readonly PatchField[]): ConfigError | undefined {
  const result = orConfigError(() => kind.resolve(applyFields(declaration, fields)));
  return result instanceof ConfigError ? result : undefined;
}

/** One item for each declaration, commonest first. A declaration that this release cannot read is left out. */
export function everyRunning<Settings>(
  kind: Kind<Settings>,
  { declarations, patch }: StoredPolicy,
): Running<Settings>[] {
  return declarations.flatMap((declaration) => {
    const isPatched = patch.length > 0 && !patchError(kind, declaration.options, patch);
    const options = isPatched ? applyFields(declaration.options, patch) : declaration.options;
    const settings = orConfigError(() => kind.resolve(options));
    return settings instanceof ConfigError ? [] : [{ options, settings }];
  });
}

export function undeclared(field: string, kind: PolicyKind): ConfigError {
  return new ConfigError(field, `needs the ${kind}'s declaration, and no replica has declared it lately`);
}

/** The part of a response that every kind has, and the settings of the commonest declaration. */
export function describePolicy<Settings>(
  context: AdminContext,
  kind: AdminKind<Settings>,
  policy: StoredPolicy,
): { info: PolicyInfo; settings: Settings | undefined } {
  const { name, declarations, patch } = policy;
  const [running] = everyRunning(kind, policy);
  const fields = patch.map(({ path, ...field }) => ({ field: path.join('.'), ...field }));
  const info: PolicyInfo = {
    name,
    options: running ? { ...kind.withDefaults(running) } : null,
    declarations: declarations.map(({ options, replicas }) => ({
      options: { ...options },
      replicas: replicas.map(({ label }) => label).sort(),
      ...describePatchFit(kind, options, patch),
    })),
    replicas: countReplicas(declarations),
    patch: patch.length > 0 ? { options: { ...applyFields({}, patch) }, fields } : null,
    counters: countersOf(kind, policy),
    now: context.runtime.now(),
  };
  return { info, settings: running?.settings };
}

export function describePipeline({ runtime }: AdminContext, policy: StoredPolicy): PipelineInfo {
  return {
    name: policy.name,
    replicas: countReplicas(policy.declarations),
    counters: countersOf(pipelineKind, policy),
    now: runtime.now(),
  };
}

function describePatchFit(
  kind: Kind,
  declaration: object,
  fields: readonly PatchField[],
): Pick<Declaration, 'patchIgnored' | 'patchProblem'> {
  const error = fields.length > 0 && patchError(kind, declaration, fields);
  if (!error) return { patchIgnored: false };
  // For a rule that is not declared, the error names a field that the rule lacks. The rule's name helps more.
  const { rules = {} } = declaration as { rules?: object };
  const stray = fields.find(({ path: [first, rule = ''] }) => first === 'rules' && !Object.hasOwn(rules, rule));
  return { patchIgnored: true, patchProblem: stray ? `no rule named ${stray.path[1]} is declared` : error.message };
}

function countersOf(kind: Pick<Kind, 'counters'>, policy: StoredPolicy): Record<string, number> {
  const zeros = Object.fromEntries(kind.counters.map((counter) => [counter, 0]));
  return { ...zeros, ...policy.counters };
}
