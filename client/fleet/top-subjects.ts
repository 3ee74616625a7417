import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { Reporter } from './heartbeat.js';
import { HeavyHitters, type SubjectCount } from './heavy-hitters.js';
import type { FleetKeys } from './keys.js';

/** The most subjects that one client holds, over all its limiters. */
const MAX_SUBJECTS = 32_768;
/** How many counts the whole fleet sends in a second, and the most that one replica does. */
const [FLEET_COUNTS_A_SECOND, MAX_COUNTS_A_SECOND] = [8192, 1024];
/** A script call costs Redis about as much as this many counts. */
const CALL_COST = 8;
/** How often the light counts that were never sent are dropped, so that they do not pass for recent ones. */
const RESTART_SECONDS = 60;

/** The counts of one limiter and outcome that Redis does not have yet. */
interface Unsent {
  readonly policy: string;
  readonly outcome: Outcome;
  readonly summary: HeavyHitters;
}

/**
 * Counts this replica's takes by subject, and sends the heaviest counts to Redis. What does not fit in its part of the
 * fleet's allowance goes on growing here, until it is heavy enough to be sent.
 */
export class TopSubjects implements Reporter {
  readonly #byPolicy: Record<Outcome, Map<string, Unsent>> = {
    allowed: new Map(),
    refused: new Map(),
    shadowRefused: new Map(),
  };
  /** The same, in the order of their turns to be sent. */
  readonly #turns = new Set<Unsent>();
  #subjects = 0;
  /** How many counts may be sent now. A report is sent whole, so it may leave a debt. */
  #allowance = MAX_COUNTS_A_SECOND;
  #seconds = 0;

  constructor(
    private readonly store: Store,
    private readonly keys: FleetKeys,
    private readonly now: () => number,
  ) {}

  count(policy: string, outcome: Outcome, subject: string): void {
    const unsent = this.#byPolicy[outcome].get(policy) ?? this.#start(policy, outcome);
    this.#subjects += unsent.summary.add(subject);
    if (this.#subjects > MAX_SUBJECTS) this.#shrink();
  }

  startSecond(fleetSize: number): void {
    const earned = Math.min(FLEET_COUNTS_A_SECOND / fleetSize, MAX_COUNTS_A_SECOND);
    this.#allowance = Math.min(this.#allowance + earned, MAX_COUNTS_A_SECOND);
    if (++this.#seconds % RESTART_SECONDS !== 0) return;
    // An outage may outlast the window, so its counts are not saved up.
    const kept = this.store.isDown(this.keys.meta) ? 0 : HEAVIEST_OF_A_PERIOD;
    this.#subjects = 0;
    for (const unsent of this.#turns) {
      unsent.summary.restart(kept);
      this.#subjects += unsent.summary.size;
      if (unsent.summary.size === 0) this.#forget(unsent);
    }
  }

  /** Resolves to whether there was anything to send. */
  async report(): Promise<boolean> {
    const sent: Promise<void>[] = [];
    for (const unsent of [...this.#turns]) {
      if (this.#allowance <= 0) break;
      const { policy, outcome, summary } = unsent;
      const heaviest = summary.takeHeaviest(HEAVIEST_OF_A_PERIOD);
      this.#subjects -= heaviest.length;
      this.#turns.delete(unsent);
      if (summary.size > 0) this.#turns.add(unsent);
      else this.#forget(unsent);
      if (heaviest.length === 0) continue;
      this.#allowance -= heaviest.length + CALL_COST;
      sent.push(new TopScripts(this.store, this.keys, policy, this.now()).add(outcome, heaviest));
    }
    await Promise.all(sent);
    return sent.length > 0;
  }

  /** Calls may go on arriving, so it stops after enough rounds for all that the client can hold. */
  async flush(): Promise<void> {
    for (let left = MAX_SUBJECTS * (1 + CALL_COST); left > 0; left -= MAX_COUNTS_A_SECOND) {
      this.#allowance = MAX_COUNTS_A_SECOND;
      if (!(await this.report())) return;
    }
  }

  #start(policy: string, outcome: Outcome): Unsent {
    const unsent = { policy, outcome, summary: new HeavyHitters() };
    this.#byPolicy[outcome].set(policy, unsent);
    this.#turns.add(unsent);
    return unsent;
  }

  #forget(unsent: Unsent): void {
    this.#byPolicy[unsent.outcome].delete(unsent.policy);
    this.#turns.delete(unsent);
  }

  /** Takes from the largest summaries, so that one busy limiter costs a quiet one nothing. */
  #shrink(): void {
    const summaries = [...this.#turns].map(({ summary }) => summary);
    while (this.#subjects > 0.75 * MAX_SUBJECTS) {
      const largest = summaries.reduce((most, { size }) => Math.max(most, size), 0);
      for (const summary of summaries) if (summary.size > largest / 2) this.#subjects -= summary.halve();
    }
  }
}

// The arguments and replies of the scripts that keep the fleet's heaviest subjects. See lua/fleet/top.lua.

export type Outcome = 'allowed' | 'refused' | 'shadowRefused';

const WINDOW_MS = 300_000;
const PERIOD_MS = 10_000;
/** A subject with 1% of the window's calls has 1% of some period's, and so is among that period's first 100. */
export const HEAVIEST_OF_A_PERIOD = 128;
/**
 * Where a subject is not among a period's first 128, it has under 0.78% of its calls. So one with 1% of the window has
 * over 0.22% in the periods where it is, and fewer than this many subjects can have that.
 */
const MAX_CANDIDATES = 512;

const periodAt = (time: number): number => Math.floor(time / PERIOD_MS);

/** The fleet's counts for one limiter, as they stand at one time. */
export class TopScripts {
  constructor(
    private readonly store: Store,
    private readonly keys: FleetKeys,
    private readonly policy: string,
    private readonly now: number,
  ) {}

  /** When the oldest period of the window began. */
  get since(): number {
    return periodAt(this.now - WINDOW_MS) * PERIOD_MS;
  }

  async add(outcome: Outcome, entries: readonly SubjectCount[]): Promise<void> {
    const key = this.keys.top(this.policy, outcome, periodAt(this.now));
    await this.store.call(scripts.fleetAddTop, [key], WINDOW_MS + PERIOD_MS, {
      subjects: entries.map(({ subject }) => subject),
      counts: entries.map(({ count }) => count),
    });
  }

  /** The subjects that may be the window's heaviest. */
  async candidates(outcome: Outcome): Promise<string[]> {
    const [text] = await this.store.call(scripts.fleetReadHeaviest, this.#window(outcome), 0, HEAVIEST_OF_A_PERIOD);
    const partialCounts = Object.entries<number>(JSON.parse(String(text))).sort(([, a], [, b]) => b - a);
    return partialCounts.slice(0, MAX_CANDIDATES).map(([subject]) => subject);
  }

  /** Each subject's count over the window, in order. */
  async counts(outcome: Outcome, subjects: readonly string[]): Promise<readonly number[]> {
    if (subjects.length === 0) return [];
    return (await this.store.call(scripts.fleetSumTop, this.#window(outcome), 0, subjects)) as number[];
  }

  #window(outcome: Outcome): string[] {
    const first = periodAt(this.since);
    return Array.from({ length: periodAt(this.now) - first + 1 }, (_, i) =>
      this.keys.top(this.policy, outcome, first + i),
    );
  }
}
