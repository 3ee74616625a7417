import { setTimeout as delay } from 'node:timers/promises';
import type { Events } from '../core/events.js';
import { Batch } from './batch.js';
import { RedisFailure } from './call.js';
import { isReplica } from './errors.js';
import type { Keys } from './keys.js';
import type { Lane } from './lane.js';
import { scripts } from './scripts.generated.js';
import type { Topology } from './topology.js';

const PROBE_INTERVAL_MS = 100;
const RECONNECT_INTERVAL_MS = 1000;

interface HealthHost {
  readonly topology: Topology;
  readonly timeoutMs: number;
  onUp(): void;
}

/** Brings lanes back up, and tells the application once an outage, however many nodes it touches. */
export class Health {
  /** The lanes that are down, each with a way to cut short its wait for the next probe. */
  readonly #down = new Map<Lane, () => void>();
  #degradedAt: number | undefined;
  #stopped = false;

  constructor(
    private readonly host: HealthHost,
    private readonly keys: Keys,
    private readonly events: Events,
  ) {}

  get anyDown(): boolean {
    return this.#down.size > 0;
  }

  /** Probes a lane that is down until it takes a write. */
  async nurse(lane: Lane): Promise<void> {
    const { topology, timeoutMs } = this.host;
    // Adds up the waits asked for, not the time they took, so that a slow event loop can still open a connection.
    let fruitlessMs = 0;
    this.#down.set(lane, () => {});
    // Lets the lane finish answering its calls first.
    await null;
    while (!this.#stopped) {
      const { heardAt } = lane;
      const problem = await this.#probe(lane);
      if (problem === undefined) return this.#recover(lane);
      topology.refresh();
      // A black-holed socket looks open for minutes, and one to a demoted primary for ever.
      const demoted = isReplica(problem.message);
      const unanswered = problem instanceof RedisFailure && problem.mayHaveRun;
      if (lane.heardAt !== heardAt && !demoted) fruitlessMs = 0;
      else fruitlessMs += PROBE_INTERVAL_MS + (unanswered ? timeoutMs : 0);
      if (fruitlessMs > RECONNECT_INTERVAL_MS + (demoted ? 0 : 2 * timeoutMs)) {
        fruitlessMs = 0;
        topology.reconnect(lane.address);
      }
      await new Promise<void>((wake) => {
        this.#down.set(lane, wake);
        void delay(PROBE_INTERVAL_MS, undefined, { ref: false }).then(wake);
      });
    }
  }

  /** Probes now, as a connection has just opened. */
  hurry(): void {
    for (const wake of this.#down.values()) wake();
  }

  announce(reason: string): void {
    if (this.#stopped || this.#degradedAt !== undefined) return;
    this.#degradedAt = performance.now();
    this.events.log('error', { reason }, 'Redis is down: policies follow whenRedisDown');
    this.events.emit('degraded', { reason });
  }

  stop(): void {
    this.#stopped = true;
  }

  /** Resolves to what is wrong, if anything is. A node that serves no slot any more has nothing to prove. */
  #probe(lane: Lane): Promise<Error | undefined> {
    return new Promise((resolve) => {
      const tag = this.host.topology.tagAt(lane.address);
      if (tag === undefined) return resolve(undefined);
      const batch = new Batch(scripts.fleetProbe, 0);
      batch.withSource = true;
      batch.calls.push({
        script: batch.script,
        keys: [this.keys.probe(tag)],
        spec: '0',
        args: '0',
        resolve: () => resolve(undefined),
        reject: resolve,
      });
      lane.enqueue(batch);
    });
  }

  #recover(lane: Lane): void {
    if (this.#stopped) return;
    lane.failure = undefined;
    this.#down.delete(lane);
    this.host.onUp();
    if (this.anyDown || this.#degradedAt === undefined) return;
    const downMs = Math.round(performance.now() - this.#degradedAt);
    this.#degradedAt = undefined;
    this.events.log('info', { downMs }, 'Redis is back: policies are shared again');
    this.events.emit('recovered', { downMs });
  }
}
