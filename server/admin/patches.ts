// Changes a policy's live patch: turns an operator's options into edits, merges them into the stored fields, checks
// the result against the declarations, and writes it unless someone else wrote first.
import { ConfigError, SwitchgearError } from '../../client/core/errors.js';
import { fieldsOf, hasFields, typeOf, validate } from '../../client/core/validate.js';
import { applyFields } from '../../client/fleet/patch.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { audited } from './audit.js';
import { findPolicy, type SignedField, type StoredPolicy } from './catalog.js';
import type { AdminContext } from './context.js';
import { changedNothing } from './errors.js';
import { lastExpiry, markKeys } from './indexes.js';
import { type AdminKind, everyRunning, patchError, undeclared } from './policy.js';
import { ChangeBody, PatchBody } from './schemas.js';

/** As deep as `plans.<plan>.<rule>.limit`. */
const MAX_DEPTH = 4;
/** An attempt fails only if another writer's succeeded, so this many can write one patch at once. */
const MAX_ATTEMPTS = 100;

/** One option to set, or with `null` to take out of the patch. */
interface Edit {
  path: string[];
  value: number | boolean | null;
}

/** Merges options into the policy's patch, and gives the policy as it then is. */
export function patch(context: AdminContext, kind: AdminKind, name: string, body: PatchBody): Promise<StoredPolicy> {
  const { options, forMs, reason = null } = validate(PatchBody, body);
  const edits = editsOf(options, kind.optionNames ?? []);
  const at = context.runtime.now();
  const signature = { by: context.actor, reason, at, expiresAt: forMs === undefined ? null : at + forMs };
  return changePatch(context, { action: 'patch', kind: kind.name, name, body }, (policy) =>
    merge(kind, policy, edits, signature),
  );
}

export function clearPatch(
  context: AdminContext,
  kind: AdminKind,
  name: string,
  body: ChangeBody,
): Promise<StoredPolicy> {
  validate(ChangeBody, body);
  return changePatch(context, { action: 'clear-patch', kind: kind.name, name, body }, () => []);
}

async function changePatch(
  context: AdminContext,
  request: { action: 'patch' | 'clear-patch'; kind: AdminKind['name']; name: string; body: ChangeBody },
  newFields: (policy: StoredPolicy) => SignedField[],
): Promise<StoredPolicy> {
  const read = (): Promise<StoredPolicy> => findPolicy(context, request.kind, request.name);
  const found = await read();
  // A patch that does not fit is refused here, so it leaves no audit record.
  newFields(found);
  return audited(context, { ...request, before: optionsOf(found.patch) }, async (record) => {
    const { replaced, fields } = await writePatch(context, found, newFields, read);
    record.outcome = 'applied';
    record.before = optionsOf(replaced.patch);
    await followPatches(context);
    record.after = optionsOf(fields);
    return { ...replaced, patch: fields };
  });
}

/** Stores `newFields(policy)` as the whole patch. If someone else wrote first, it reads the policy and tries again. */
export async function writePatch(
  context: AdminContext,
  found: StoredPolicy,
  newFields: (policy: StoredPolicy) => SignedField[],
  readAgain: () => Promise<StoredPolicy>,
): Promise<{ replaced: StoredPolicy; fields: SignedField[] }> {
  const { runtime, store } = context;
  const keys = [...markKeys(context), runtime.fleetKeys.patches, runtime.fleetKeys.meta];
  let policy = found;
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const fields = newFields(policy);
    const [written] = await store.call(scripts.fleetWritePatch, keys, 0, {
      policy: policy.id,
      expected: policy.patchText,
      patch: fields.length > 0 ? JSON.stringify({ fields }) : '',
      expiresAt: lastExpiry(fields) ?? undefined,
    });
    if (written === 1) return { replaced: policy, fields };
    policy = await readAgain().catch(changedNothing);
  }
  throw new SwitchgearError('CONFLICT', 'Others keep changing this patch: try again');
}

/** Resolves once the policies that this same client declares run the newest patches. */
export async function followPatches({ runtime }: AdminContext): Promise<void> {
  await runtime.heartbeat?.beat();
}

/** The fields, nested as in a declaration. */
export function optionsOf(fields: readonly SignedField[]): Record<string, unknown> {
  return { ...applyFields({}, fields) };
}

/** `shadow` is the only option that is not a number and can be patched. */
export function typeOfOption(path: readonly string[]): 'boolean' | 'number' {
  return path.join() === 'shadow' ? 'boolean' : 'number';
}

function editsOf(options: object, known: readonly string[], parent: string[] = []): Edit[] {
  const given = fieldsOf(options, known).filter(([, value]) => value !== undefined);
  if (given.length === 0) throw new ConfigError(fieldName(parent), 'must name at least one option');
  return given.flatMap(([step, value]): Edit[] => {
    const path = [...parent, step];
    if (value === null || typeof value === typeOfOption(path)) return [{ path, value } as Edit];
    if (hasFields(value) && path.length < MAX_DEPTH) return editsOf(value, known, path);

    const isName = parent.join() === 'rules' || (parent[0] === 'plans' && parent.length < 3);
    if (!isName && !known.includes(step)) {
      throw new ConfigError(fieldName(path), `is not a known field (known: ${known.join(', ')})`);
    }
    const problem =
      step === 'shadow'
        ? `must be true or false, not ${typeOf(value)}`
        : `must be a number, not ${typeOf(value)}: only numbers and shadow can be patched`;
    throw new ConfigError(fieldName(path), problem);
  });
}

/** The policy's patch after the edits. Throws `ConfigError` unless it fits at least one declaration. */
function merge(
  kind: AdminKind,
  policy: StoredPolicy,
  edits: readonly Edit[],
  signature: Omit<SignedField, 'path' | 'value'>,
): SignedField[] {
  const [running] = everyRunning(kind, policy);
  const options = running && kind.withDefaults(running);
  let fields = policy.patch;
  for (const { path: given, value } of edits) {
    const path = (running && kind.respell?.(given, running.options)) ?? given;
    if (value !== null) checkPlanIsDeclared(kind, policy, path);
    // A field is dropped under either spelling, in case the declaration changed form after it was set.
    const kept = fields.filter((field) => !startsWith(field.path, path) && !startsWith(field.path, given));
    if (value === null && kept.length === fields.length && options && !hasOption(options, path)) {
      throw new ConfigError(fieldName(given), 'is not in the patch');
    }
    fields = value === null ? kept : [...kept, { path, value, ...signature }];
  }

  const error = errorUnlessOneFits(kind, policy, fields);
  if (!error) return fields;
  // A patch that already fits nothing can be taken apart one field at a time.
  const onlyRemoves = edits.every(({ value }) => value === null);
  if (onlyRemoves && errorUnlessOneFits(kind, policy, policy.patch)) return fields;
  // For a rule that is not declared, the error names a field that the rule lacks. The rule's name helps more.
  // A plan need not mention the rule that its patch sets.
  const parents = fields.filter(({ path }) => path[0] !== 'plans').map(({ path }) => path.slice(0, -1));
  const stray = options && parents.find((parent) => !hasOption(options, parent));
  throw stray ? new ConfigError(fieldName(stray), `is not in the ${kind.name}'s declaration`) : error;
}

/** A misspelt name would otherwise make a new plan, which no call uses. */
function checkPlanIsDeclared(kind: AdminKind, { declarations }: StoredPolicy, [first, plan]: readonly string[]): void {
  if (first !== 'plans' || plan === undefined || declarations.length === 0) return;
  const names = new Set(declarations.flatMap(({ options }) => Object.keys(Object(options).plans ?? {})));
  if (names.has(plan)) return;
  const known = names.size > 0 ? `its plans: ${[...names].join(', ')}` : 'it declares no plans';
  throw new ConfigError(fieldName([first, plan]), `is not a plan of this ${kind.name} (${known})`);
}

function errorUnlessOneFits(kind: AdminKind, policy: StoredPolicy, fields: SignedField[]): ConfigError | undefined {
  const errors = policy.declarations.map(({ options }) => patchError(kind, options, fields));
  if (errors.includes(undefined)) return undefined;
  const [first] = errors;
  if (!first) return undeclared('options', kind.name);
  const problem = first.message.slice(first.field.length + 1);
  return new ConfigError(fieldName([first.field]), problem);
}

/** As an error names it. */
function fieldName(path: readonly string[]): string {
  return ['options', ...path].join('.');
}

function startsWith(path: readonly string[], start: readonly string[]): boolean {
  return start.every((step, depth) => path[depth] === step);
}

function hasOption(options: object, path: readonly string[]): boolean {
  let value: unknown = options;
  for (const step of path) value = Object.getOwnPropertyDescriptor(Object(value), step)?.value;
  return value !== undefined;
}
