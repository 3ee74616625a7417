// How many tokens to take in advance. A block should last for one period of this replica's demand, and must not hold
// back much that other replicas could use.
import { type Costs, costAt } from '../request.js';
import { MAX_AGE_MS } from './reply.js';

/** Demand is measured over one or two of these, and a block is meant to last for one. */
const PERIOD_MS = 100;
/** With fewer takes in a period, a subject is quiet. */
const HOT_TAKES = 10;
/** The limit is near once the fleet could use up what remains in this many periods of demand. */
const NEAR_PERIODS = 4;
/** The time for unspent tokens to go back, for another replica's refusal to end, and for it to spend them. */
const HANDOVER_MS = 2 * MAX_AGE_MS + PERIOD_MS;
/** Near the limit or a window's end, the others' blocks may hold only this part of the limit. */
const MAX_STRANDED = 0.01;

interface DemandPeriod {
  readonly startMs: number;
  takes: number;
  /** By rule. */
  readonly tokens: number[];
}

const emptyPeriod = (startMs: number, rules: number): DemandPeriod => ({
  startMs,
  takes: 0,
  tokens: new Array(rules).fill(0),
});

/** How much of one subject's limit this replica has been asked for lately. Times are on `performance.now()`. */
export class Demand {
  #current: DemandPeriod;
  #previous: DemandPeriod | undefined;

  constructor(rules: number, nowMs: number) {
    this.#current = emptyPeriod(nowMs, rules);
  }

  add(costs: Costs, nowMs: number): void {
    const elapsedMs = nowMs - this.#current.startMs;
    if (elapsedMs >= PERIOD_MS) {
      this.#previous = elapsedMs < 2 * PERIOD_MS ? this.#current : undefined;
      this.#current = emptyPeriod(nowMs, this.#current.tokens.length);
    }
    const { tokens } = this.#current;
    this.#current.takes++;
    for (let i = 0; i < tokens.length; i++) tokens[i] = (tokens[i] as number) + costAt(costs, i);
  }

  isIdle(nowMs: number): boolean {
    return nowMs - this.#current.startMs >= 2 * PERIOD_MS;
  }

  get takes(): number {
    return this.#current.takes + (this.#previous?.takes ?? 0);
  }

  isHot(nowMs: number): boolean {
    return this.takes >= HOT_TAKES * Math.max(1, this.#periods(nowMs));
  }

  /** The tokens of a rule that were asked for. */
  seen(rule: number): number {
    return (this.#current.tokens[rule] as number) + (this.#previous?.tokens[rule] ?? 0);
  }

  /** The tokens of a rule that a whole period would need, at the present rate. */
  expected(rule: number, nowMs: number): number {
    return this.seen(rule) / this.#periods(nowMs);
  }

  #periods(nowMs: number): number {
    return Math.max(1, nowMs - (this.#previous ?? this.#current).startMs) / PERIOD_MS;
  }
}

/** What a block's size depends on, for one rule. Amounts are in tokens. */
interface Outlook {
  capacity: number;
  /** In Redis, at the last reply. */
  remaining: number;
  /** The time left of a window. A bucket has no end. */
  endsInMs: number;
  /** Unspent, in earlier blocks. */
  held: number;
  /** This replica's recent demand, and its demand for the coming period. */
  seen: number;
  expected: number;
  replicas: number;
  /** How many members or sets of `limits` draw on the rule in this replica. */
  siblings: number;
}

/**
 * The size of the next block, by rule: a whole number of average takes. `seenTakes` is how many takes made up the
 * demand. `undefined` if the block would not cover two takes that cost `costs`, and so is not worth a call.
 */
export function blockCosts(outlooks: readonly Outlook[], seenTakes: number, costs: Costs): Costs | undefined {
  const charged = outlooks.filter(({ seen }) => seen > 0);
  const takesByRule = charged.map((outlook) => (mostTokens(outlook) * seenTakes) / outlook.seen);
  const takes = Math.floor(Math.min(...takesByRule));
  if (takes < 2 || takes === Infinity) return undefined;
  const sizes = outlooks.map(({ seen }) => Math.round((takes * seen) / seenTakes));
  if (sizes.some((size, index) => size < 2 * costAt(costs, index))) return undefined;
  return sizes.every((size) => size === sizes[0]) ? sizes[0] : sizes;
}

function mostTokens(outlook: Outlook): number {
  const { capacity, remaining, endsInMs, held, seen, expected, replicas, siblings } = outlook;
  const holders = replicas * siblings;
  // A short burst has a high rate, so a block is at most twice the demand that has really been seen.
  const size = Math.min(Math.ceil(expected), 2 * seen, remaining / (2 * holders));
  const isNear = remaining < NEAR_PERIODS * expected * replicas || endsInMs < HANDOVER_MS;
  const room = isNear && holders > 1 ? (MAX_STRANDED * capacity) / (holders - 1) - held : Infinity;
  return Math.floor(Math.min(size, room));
}
