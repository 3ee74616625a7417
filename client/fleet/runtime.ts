import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { clearInterval, setInterval } from 'node:timers';
import { ConfigError, OverloadedError, SwitchgearError } from '../core/errors.js';
import { Events } from '../core/events.js';
import { checkedClock, type SwitchgearOptions } from '../core/options.js';
import type { WhenRedisDown } from '../core/schema.js';
import { sleep } from '../core/sleep.js';
import { isForeignValue } from '../redis/errors.js';
import { Keys } from '../redis/keys.js';
import { Store } from '../redis/store.js';
import { Heartbeat } from './heartbeat.js';
import { FleetKeys } from './keys.js';
import { Registry } from './registry.js';

export const MAX_PENDING_CALLS = 100_000;
/** First calls wait 2 s for the first connection. Counted in ticks, so a slow start-up does not use the time up. */
const START_TICKS = 20;
const START_TICK_MS = 100;
const READY_RETRY_MS = 25;

/** What the policies of one client share. */
export class Runtime {
  /** Unique to this client, and plain enough for keys and channels. */
  readonly id = randomBytes(6).toString('hex');
  /** The name operators know this replica by. */
  readonly label: string;
  readonly keys: Keys;
  readonly fleetKeys: FleetKeys;
  readonly events: Events;
  readonly registry: Registry;
  readonly whenRedisDown: WhenRedisDown;
  /** The injected clock, if there is one. */
  readonly clock: (() => number) | undefined;
  /** Absent under `redis: 'memory'`, where the twins decide and nothing counts as degraded. */
  readonly store: Store | undefined;
  readonly heartbeat: Heartbeat | undefined;

  /** Settles when first calls need wait no longer. */
  #starting: Promise<void> | undefined;
  #endStart = (): void => {};
  #waitingToStart = 0;
  #denial: string | undefined;
  #closed = false;

  constructor(options: SwitchgearOptions) {
    const { redis, namespace = 'sg', timeoutMs = 200 } = options;
    this.label = options.replica ?? `${hostname()}:${process.pid}`;
    this.keys = new Keys(namespace);
    this.fleetKeys = new FleetKeys(this.keys);
    this.events = new Events(options.logger);
    this.registry = new Registry(this.events, () => this.now());
    this.whenRedisDown = options.whenRedisDown ?? 'local';
    this.clock = options.clock && checkedClock(options.clock);
    if (redis === 'memory') return;

    const { keys, id, clock, events } = this;
    this.store = new Store({ redis, keys, id, timeoutMs, clock, events });
    this.heartbeat = new Heartbeat(this.store, this);
    this.#holdFirstCalls(this.store);
  }

  /** The time scripts decide on, as well as this process can know it. For twins and for reading stored times. */
  now(): number {
    return this.clock?.() ?? this.heartbeat?.timeAt(performance.now()) ?? Date.now();
  }

  /**
   * The door for new work that may go to Redis. Throws `OverloadedError` if too much is pending. During start-up it
   * returns a promise to wait for before reading `settings`, so that no call runs ahead of an operator's patch.
   * `gathered` counts pending calls that the store does not see one by one.
   */
  admit(policy: string, gathered = 0): Promise<void> | undefined {
    const pending = this.#starting ? ++this.#waitingToStart : (this.store?.pending ?? 0) + gathered + 1;
    if (pending > MAX_PENDING_CALLS) throw new OverloadedError(policy);
    return this.#starting;
  }

  async ready(): Promise<void> {
    this.#denial = undefined;
    for (let failure = await this.heartbeat?.beat(); failure; failure = await this.heartbeat?.beat()) {
      if (this.#closed) throw new SwitchgearError('CLOSED', 'The client was closed before it was ready');
      if (this.#denial)
        throw new ConfigError('redis', `refuses this client; check its credentials and ACL: ${this.#denial}`);
      if (isForeignValue(failure.message)) {
        throw new ConfigError('namespace', `has a key that something else wrote: ${failure.message}`);
      }
      await sleep(READY_RETRY_MS);
    }
    await this.store?.subscriber.attempted;
  }

  onConfigured(): void {
    this.#endStart();
  }

  /** `finish` sends the policies' last words, while the connection is still open. */
  async close(finish: () => Promise<unknown>): Promise<void> {
    this.#closed = true;
    this.#endStart();
    await finish();
    await this.heartbeat?.stop().catch(() => {
      // Redis is down. The replica drops out when its heartbeat lapses.
    });
    await this.store?.close();
  }

  #holdFirstCalls(store: Store): void {
    let ticks = 0;
    const giveUp = (): void => {
      store.stopWaiting();
      this.#endStart();
    };
    const timer = setInterval(() => ++ticks >= START_TICKS && giveUp(), START_TICK_MS);
    this.#starting = new Promise((resolve) => {
      this.#endStart = () => {
        clearInterval(timer);
        this.#starting = undefined;
        resolve();
      };
    });
    store.on('denied', (message) => {
      this.#denial = message;
      giveUp();
    });
  }
}

const runtimes = new WeakMap<object, Runtime>();

/** Lets the package's other entry points reach the runtime behind a client or a handle. */
export function attachRuntime(owner: object, runtime: Runtime): void {
  runtimes.set(owner, runtime);
}

export function runtimeOf(owner: object): Runtime | undefined {
  return runtimes.get(owner);
}
