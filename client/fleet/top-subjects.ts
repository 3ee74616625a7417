// Counts this replica's takes by subject, and sends the heaviest counts to Redis for operators to see. The whole fleet
// sends a fixed number of counts a second. A count that does not fit goes on growing here, until it is heavy enough.
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { Reporter } from './heartbeat.js';
import { HeavyHitters, type SubjectCount } from './heavy-hitters.js';
import type { FleetKeys } from './keys.js';

export type Outcome = 'allowed' | 'refused' | 'shadowRefused';

/** Redis keeps counts for a window, in one sorted set for each outcome and period. See lua/fleet/top.lua. */
export const TOP_WINDOW_MS = 300_000;
export const TOP_PERIOD_MS = 10_000;
/** A subject with 1% of the window's calls has 1% of some period's, and so is among that period's first 100. */
export const HEAVIEST_OF_A_PERIOD = 128;

/** The most subjects that one client holds, over all its limiters. */
const MAX_SUBJECTS = 32_768;
/** How many counts the whole fleet sends in a second, and the most that one replica does. */
const FLEET_COUNTS_A_SECOND = 8192;
const MAX_COUNTS_A_SECOND = 1024;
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

export class TopSubjects implements Reporter {
  readonly #byPolicy: Record<Outcome, Map<string, Unsent>> = {
    allowed: new Map(),
    refused: new Map(),
    shadowRefused: new Map(),
  };
  /** The same, in the order of their turns to be sent. */
  readonly #turns = new Set<Unsent>();
  /** How many subjects all the summaries hold. */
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
      const { summary } = unsent;
      const heaviest = summary.takeHeaviest(HEAVIEST_OF_A_PERIOD);
      this.#subjects -= heaviest.length;
      this.#turns.delete(unsent);
      if (summary.size > 0) this.#turns.add(unsent);
      else this.#forget(unsent);
      if (heaviest.length === 0) continue;
      this.#allowance -= heaviest.length + CALL_COST;
      sent.push(this.#send(unsent, heaviest));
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

  async #send({ policy, outcome }: Unsent, entries: readonly SubjectCount[]): Promise<void> {
    const key = this.keys.top(policy, outcome, Math.floor(this.now() / TOP_PERIOD_MS));
    await this.store.call(scripts.fleetAddTop, [key], TOP_WINDOW_MS + TOP_PERIOD_MS, {
      subjects: entries.map(({ subject }) => subject),
      counts: entries.map(({ count }) => count),
    });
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
