import type { Events } from '../core/events.js';
import { policyId, type RegisteredKind } from './keys.js';
import { applyFields, type PatchField } from './patch.js';

/** What the fleet needs to know of a kind of policy. */
export interface Kind<Settings = unknown, Counter extends string = string> {
  readonly name: RegisteredKind;
  readonly counters: readonly Counter[];
  /** Checks options and fills in defaults. Throws `ConfigError`. */
  resolve(options: unknown): Settings;
}

/** Copies plain data at every depth, in a fixed order, so that equal declarations have equal JSON. */
function snapshot<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(entries.map(([key, field]) => [key, snapshot(field)])) as T;
}

/** One policy as this replica runs it: its declaration with the operator's patch on top, and its tallies. */
export class Registration<Settings = unknown, Counter extends string = string> {
  readonly id: string;
  readonly declaration: string;
  /** Replaced, never changed, when a patch arrives or lapses. Read it on each call. */
  settings: Settings;
  /** Called after `settings` is replaced. */
  onPatch: (() => void) | undefined;
  /** The patch does not fit this replica's declaration. */
  patchIgnored = false;
  /** How many replicas were last seen declaring the policy, this one included. */
  replicas = 1;
  /** Counts not yet added to the fleet's. Increment them in place. */
  readonly counts: Record<Counter, number>;

  readonly #options: object;
  #patchText = '[]';

  constructor(
    private readonly kind: Kind<Settings, Counter>,
    readonly name: string,
    options: object,
  ) {
    this.settings = kind.resolve(options);
    this.#options = snapshot(options);
    this.id = policyId(kind.name, name);
    this.declaration = JSON.stringify(this.#options);
    this.counts = Object.fromEntries(kind.counters.map((counter) => [counter, 0])) as Record<Counter, number>;
  }

  /** This replica's part of a fleet-wide amount while Redis is down. */
  share(amount: number): number {
    return Math.ceil(amount / this.replicas);
  }

  applyPatch(fields: readonly PatchField[], events: Events): void {
    const text = JSON.stringify(fields.map(({ path, value }) => [path, value]));
    if (text === this.#patchText) return;
    this.#patchText = text;
    try {
      this.settings = this.kind.resolve(applyFields(this.#options, fields));
      this.patchIgnored = false;
    } catch (error) {
      this.settings = this.kind.resolve(this.#options);
      this.patchIgnored = true;
      const policy = `${this.kind.name} ${JSON.stringify(this.name)}`;
      events.warn('PATCH_IGNORED', `The patch for ${policy} does not fit its declaration: ${(error as Error).message}`);
    }
    this.onPatch?.();
  }

  get hasCounts(): boolean {
    return this.kind.counters.some((counter) => this.counts[counter] > 0);
  }

  /** Hands over the counts that are not zero, and starts them again. */
  drainCounts(): Record<string, number> {
    const counted = this.kind.counters.filter((counter) => this.counts[counter] > 0);
    const drained = Object.fromEntries(counted.map((counter) => [counter, this.counts[counter]]));
    for (const counter of counted) this.counts[counter] = 0;
    return drained;
  }

  restoreCounts(drained: Record<string, number>): void {
    for (const counter of this.kind.counters) this.counts[counter] += drained[counter] ?? 0;
  }
}
