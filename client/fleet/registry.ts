// The policies that a client has declared, and the settings that each runs with once an operator's patch is applied.
import { EventEmitter } from 'node:events';
import type { TSchema } from '@sinclair/typebox';
import { ConfigError } from '../core/errors.js';
import type { Events } from '../core/events.js';
import { checkName, fieldsOf } from '../core/validate.js';
import { policyId, type RegisteredKind } from './keys.js';
import { applyFields, fieldsInForce, type Patch, type PatchField, parsePatch } from './patch.js';

/** What the fleet needs to know of a kind of policy. */
export interface Kind<Settings = unknown, Counter extends string = string> {
  readonly name: RegisteredKind;
  readonly counters: readonly Counter[];
  /** Fits every valid declaration. The policy file is read by it. `resolve` may refuse more. */
  readonly schema?: TSchema;
  /** The name of every option, at any depth. */
  readonly optionNames?: readonly string[];
  /** Checks options and fills in defaults. Throws `ConfigError`. */
  resolve(options: unknown): Settings;
}

/** One declared policy: its options with the operator's patch on top, and the counts that it has yet to report. */
export class Registration<Settings = unknown, Counter extends string = string> {
  readonly id: string;
  /** The options as declared, as JSON. */
  declaration: string;
  /** The settings as declared, before any patch. */
  declared: Settings;
  /** Replaced by a new object when a patch arrives or lapses, or the policy is redeclared, so read it on each call. */
  settings: Settings;
  /** `redeclare` has left it out. It still serves calls, but the fleet no longer counts this replica as declaring it. */
  isWithdrawn = false;
  /** The patch does not fit this replica's declaration. */
  patchIgnored = false;
  /** How many replicas were last seen declaring the policy, this one included. */
  replicas = 1;

  #options: object;
  /** The patch that `settings` was made from, as JSON. Absent if they are to be made again. */
  #patchText: string | undefined = '[]';
  readonly #counts: Record<Counter, number>;

  /** Throws `ConfigError`. */
  constructor(
    readonly kind: Kind<Settings, Counter>,
    readonly name: string,
    options: object,
  ) {
    checkName(name);
    // The original is checked, since a copy of an array or a `Map` would pass for an object.
    kind.resolve(options);
    this.#options = snapshot(options, kind.optionNames ?? []);
    this.declared = kind.resolve(this.#options);
    this.settings = this.declared;
    this.id = policyId(kind.name, name);
    this.declaration = JSON.stringify(this.#options);
    this.#counts = Object.fromEntries(kind.counters.map((counter) => [counter, 0])) as Record<Counter, number>;
  }

  /** Names the policy in a message, as in `breaker "payments"`. */
  get title(): string {
    return `${this.kind.name} ${JSON.stringify(this.name)}`;
  }

  count(counter: Counter): void {
    this.#counts[counter]++;
  }

  /** The options that are functions and differ from `other`'s. `declaration` cannot show those. */
  functionsUnlike(other: Registration): string[] {
    const mine: Record<string, unknown> = { ...this.#options };
    const theirs: Record<string, unknown> = { ...other.#options };
    return Object.keys({ ...mine, ...theirs }).filter(
      (name) => mine[name] !== theirs[name] && typeof (mine[name] ?? theirs[name]) === 'function',
    );
  }

  /** Takes the options of another declaration of the same policy. They come into force with the next `applyPatch`. */
  adopt(other: Registration<Settings>): void {
    this.#options = other.#options;
    this.declaration = other.declaration;
    this.declared = other.declared;
    this.#patchText = undefined;
  }

  /** This replica's part of a fleet-wide amount while Redis is down. */
  share(amount: number): number {
    return Math.ceil(amount / this.replicas);
  }

  /** Returns whether the settings were replaced. */
  applyPatch(fields: readonly PatchField[], events: Events): boolean {
    const text = JSON.stringify(fields.map(({ path, value }) => [path, value]));
    if (text === this.#patchText) return false;
    this.#patchText = text;
    try {
      this.settings = this.kind.resolve(applyFields(this.#options, fields));
      this.patchIgnored = false;
    } catch (error) {
      this.settings = this.declared;
      this.patchIgnored = true;
      const { message } = error as Error;
      events.warn('PATCH_IGNORED', `The patch for ${this.title} does not fit its declaration: ${message}`);
    }
    return true;
  }

  get hasCounts(): boolean {
    return this.kind.counters.some((counter) => this.#counts[counter] > 0);
  }

  /** Hands over the counts that are not zero, and starts them again. */
  drainCounts(): Record<string, number> {
    const counted = this.kind.counters.filter((counter) => this.#counts[counter] > 0);
    const drained = Object.fromEntries(counted.map((counter) => [counter, this.#counts[counter]]));
    for (const counter of counted) this.#counts[counter] = 0;
    return drained;
  }

  /** Takes back drained counts that did not reach Redis. */
  restoreCounts(drained: Record<string, number>): void {
    for (const counter of this.kind.counters) this.#counts[counter] += drained[counter] ?? 0;
  }
}

const MAX_POLICIES = 10_000;
const MAX_PROBLEM_LENGTH = 500;

interface RegistryEvents {
  /** A policy was declared, redeclared or withdrawn. */
  declared: [Registration];
  /** The policy's settings were replaced: a patch has arrived or lapsed, or it was redeclared. */
  patched: [Registration];
}

export class Registry extends EventEmitter<RegistryEvents> {
  /** All but the withdrawn. */
  readonly registrations: Registration[] = [];
  /** Why the last `redeclare` failed, if it did. */
  configProblem: string | undefined;

  /** The withdrawn too, since their calls may still be running when they are declared again. */
  readonly #declared = new Map<string, { registration: Registration; handle: unknown }>();
  /** Every patch in the namespace, so that a policy declared later has its own from its first call. */
  readonly #patches = new Map<string, Patch>();
  /** The policies that earlier calls of `redeclare` made. During a call, only those that it has not declared yet. */
  readonly #replaceable = new Set<Registration>();
  /** What the `redeclare` that is under way has declared. */
  #redeclared: Registration[] | undefined;

  constructor(
    private readonly events: Events,
    private readonly now: () => number,
  ) {
    super();
  }

  /** Returns what `build` makes. Declaring the same name with the same options again gives the first handle. */
  declare<Handle>(registration: Registration, build: () => Handle): Handle {
    const earlier = this.#declared.get(registration.id);
    if (earlier && this.#mayReplace(earlier.registration)) {
      this.#replace(earlier.registration, registration);
      return earlier.handle as Handle;
    }
    if (earlier?.registration.declaration === registration.declaration) {
      // A hot reload does this, so it is no error.
      for (const option of registration.functionsUnlike(earlier.registration)) {
        const message = `The ${registration.title} was declared again with another ${option}: the first is kept`;
        this.events.warn('OPTION_IGNORED', message);
      }
      return earlier.handle as Handle;
    }
    if (earlier) {
      const { name, kind } = registration;
      throw new ConfigError('name', `${JSON.stringify(name)} is already a ${kind.name} with other options`);
    }
    if (this.#declared.size >= MAX_POLICIES) {
      throw new ConfigError('name', `is one more than the ${MAX_POLICIES} policies a client may declare: use subjects`);
    }
    this.#applyPatch(registration);
    const handle = build();
    this.#declared.set(registration.id, { registration, handle });
    this.registrations.push(registration);
    this.#redeclared?.push(registration);
    this.emit('declared', registration);
    return handle;
  }

  /** A client that has never declared a policy, such as the admin server, is no replica. */
  get isReplica(): boolean {
    return this.#declared.size > 0;
  }

  /** See `Switchgear.redeclare`. */
  redeclare<Result>(declare: () => Result): Result {
    if (this.#redeclared) throw new ConfigError('redeclare', 'cannot be called inside itself');
    const redeclared: Registration[] = [];
    this.#redeclared = redeclared;
    try {
      const result = declare();
      if (result instanceof Promise) throw new ConfigError('redeclare', 'takes a function that is not async');
      for (const registration of this.#replaceable) this.#withdraw(registration);
      this.configProblem = undefined;
      return result;
    } catch (error) {
      // Operators see this, and the message of another's error may hold a secret.
      this.configProblem =
        error instanceof ConfigError ? error.message.slice(0, MAX_PROBLEM_LENGTH) : 'See its log for the cause';
      throw error;
    } finally {
      for (const registration of redeclared) this.#replaceable.add(registration);
      this.#redeclared = undefined;
    }
  }

  #mayReplace(registration: Registration): boolean {
    return registration.isWithdrawn || (this.#redeclared !== undefined && this.#replaceable.has(registration));
  }

  #replace(registration: Registration, next: Registration): void {
    this.#replaceable.delete(registration);
    this.#redeclared?.push(registration);
    const isSame = registration.declaration === next.declaration && registration.functionsUnlike(next).length === 0;
    if (isSame && !registration.isWithdrawn) return;
    if (registration.isWithdrawn) this.registrations.push(registration);
    registration.isWithdrawn = false;
    registration.adopt(next);
    this.#applyPatch(registration);
    this.emit('declared', registration);
  }

  #withdraw(registration: Registration): void {
    this.#replaceable.delete(registration);
    this.registrations.splice(this.registrations.indexOf(registration), 1);
    registration.isWithdrawn = true;
    this.emit('declared', registration);
  }

  find<Found>(kind: RegisteredKind, name: string): Found | undefined {
    return this.#declared.get(policyId(kind, name))?.registration as Found | undefined;
  }

  /** Takes the patches as stored, by policy id. */
  setPatches(texts: ReadonlyMap<string, string>): void {
    this.#patches.clear();
    for (const [id, text] of texts) {
      const patch = parsePatch(text);
      if (patch) this.#patches.set(id, patch);
      else this.events.warn('PATCH_IGNORED', `The patch stored for ${JSON.stringify(id)} cannot be read: clear it`);
    }
    for (const { registration } of this.#declared.values()) this.#applyPatch(registration);
  }

  /** Lets the fields whose time is up lapse. It needs no Redis, so they lapse during an outage too. */
  expirePatches(): void {
    for (const id of this.#patches.keys()) {
      const declared = this.#declared.get(id);
      if (declared) this.#applyPatch(declared.registration);
    }
  }

  #applyPatch(registration: Registration): void {
    const patch = this.#patches.get(registration.id);
    const fields = patch ? fieldsInForce(patch, this.now()) : [];
    if (registration.applyPatch(fields, this.events)) this.emit('patched', registration);
  }
}

/** Copies options at every depth, inherited ones too, in a fixed order, so that equal declarations have equal JSON. */
function snapshot<T>(value: T, known: readonly string[]): T {
  if (typeof value !== 'object' || value === null) return value;
  const entries = fieldsOf(value, known).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(entries.map(([key, field]) => [key, snapshot(field, known)])) as T;
}
