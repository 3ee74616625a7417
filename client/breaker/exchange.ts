import type { Call, Values } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import { type Change, type CircuitRecord, parseRecord, type Run } from './record.js';
import type { Verdict } from './verdict.js';

/** Keeps one script call short. */
const MAX_RUNS = 1000;

/** A call that is waiting to start. */
export interface Asker {
  resolve(verdict: Verdict): void;
  reject(error: unknown): void;
}

export interface Reply {
  record: CircuitRecord | undefined;
  /** The ids of the probes granted. */
  probes: string[];
  /** Changes that others made, and then those that this exchange made; oldest first. */
  missed: Change[];
  made: Change[];
}

export interface ExchangeOwner {
  readonly keys: readonly string[];
  readonly spec: string;
  /** The arguments that say who is calling, and about what. */
  envelope(): { heard: number | undefined };
  landed(exchange: Exchange, result: Reply | Error): void;
}

function alike(a: Run, b: Run): boolean {
  const sameEnd = a.failed === b.failed && a.slow === b.slow && a.error === b.error;
  return sameEnd && a.generation === b.generation && a.probe === b.probe;
}

/** One call of lua/breaker/exchange.lua. It gathers outcomes and askers until the moment it is sent. */
export class Exchange implements Call {
  readonly script = scripts.breakerExchange;
  readonly runs: Run[] = [];
  readonly released: string[] = [];
  askers: Asker[] = [];
  /** Goes as soon as it may, even with no askers. */
  urgent = false;
  sentAt = 0;
  /** The newest revision that a message told of while this was in flight. */
  overtakenBy = 0;
  /** Its askers take its answer even if it is overtaken. */
  final = false;

  #args: string | undefined;
  #heard = Infinity;
  #done: Promise<Reply | Error> | undefined;
  #finish: ((result: Reply | Error) => void) | undefined;

  constructor(
    private readonly owner: ExchangeOwner,
    private readonly token: string,
  ) {}

  get keys(): readonly string[] {
    return this.owner.keys;
  }

  get spec(): string {
    return this.owner.spec;
  }

  get args(): string {
    if (this.#args === undefined) {
      const { token, runs, released } = this;
      const envelope = this.owner.envelope();
      this.#heard = envelope.heard ?? Infinity;
      this.#args = JSON.stringify({ ...envelope, token, runs, released, asks: this.askers.length });
      this.sentAt = performance.now();
    }
    return this.#args;
  }

  /** Nothing more can join it. */
  get sealed(): boolean {
    return this.#args !== undefined;
  }

  get full(): boolean {
    return this.runs.length >= MAX_RUNS;
  }

  /** It goes as soon as nothing is in flight. */
  get due(): boolean {
    return this.urgent || this.askers.length > 0 || this.full;
  }

  get empty(): boolean {
    return !this.due && this.runs.length === 0 && this.released.length === 0;
  }

  /** Never rejects. */
  get done(): Promise<Reply | Error> {
    this.#done ??= new Promise((resolve) => {
      this.#finish = resolve;
    });
    return this.#done;
  }

  /** False if it joined the run before it. */
  add(run: Run): boolean {
    const last = this.runs.at(-1);
    const joins = last !== undefined && alike(last, run);
    if (joins) last.count += run.count;
    else this.runs.push(run);
    return !joins;
  }

  /** The ids that Redis gives this exchange's first `count` probes. */
  probeIds(count: number): string[] {
    return Array.from({ length: count }, (_, index) => `${this.token}:${index + 1}`);
  }

  resolve([record, granted, madeCount, ...entries]: Values): void {
    let reply: Reply;
    try {
      const changes = entries.map((entry): Change => JSON.parse(entry as string));
      const made = changes.splice(changes.length - (madeCount as number));
      const missed = changes.filter(({ revision }) => revision > this.#heard);
      reply = { record: parseRecord(record), probes: this.probeIds(granted as number), missed, made };
    } catch (error) {
      this.reject(error as Error);
      return;
    }
    this.#land(reply);
  }

  reject(error: Error): void {
    this.#land(error);
  }

  #land(result: Reply | Error): void {
    this.owner.landed(this, result);
    this.#finish?.(result);
  }
}
