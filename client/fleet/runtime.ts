// What all the policies of one client share: its settings, its Redis, its place in the fleet, and its start and end.
import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { ConfigError, OverloadedError, SwitchgearError } from '../core/errors.js';
import { Events } from '../core/events.js';
import type { WhenRedisDown } from '../core/options.js';
import { checkedClock, type SwitchgearOptions } from '../core/options.js';
import { applicationTimers, delay, performance, realTimers, type Timers } from '../core/timers.js';
import { isForeignValue } from '../redis/errors.js';
import { Keys } from '../redis/keys.js';
import { Store } from '../redis/store.js';
import { Heartbeat } from './heartbeat.js';
import { FleetKeys } from './keys.js';
import { Marks } from './marks.js';
import { Messages } from './messages.js';
import { Registry } from './registry.js';
import { StartUp } from './start-up.js';
import { TopSubjects } from './top-subjects.js';

export const MAX_PENDING_CALLS = 100_000;
const READY_RETRY_MS = 25;

export class Runtime {
  /** Unique to this client, and plain enough for keys and channels. */
  readonly id = randomBytes(6).toString('hex');
  /** The name operators know this replica by. */
  readonly label: string;
  readonly namespace: string;
  readonly keys: Keys;
  readonly fleetKeys: FleetKeys;
  readonly events: Events;
  readonly messages = new Messages();
  readonly registry: Registry;
  readonly timeoutMs: number;
  readonly whenRedisDown: WhenRedisDown;
  /** The injected clock, if there is one. */
  readonly clock: (() => number) | undefined;
  /** Real ones, or the application's under `redis: 'memory'`, so that its fake timers move the waits. */
  readonly timers: Timers;

  /** These four are absent under `redis: 'memory'`, where every decision is local and none counts as degraded. */
  readonly store: Store | undefined;
  readonly heartbeat: Heartbeat | undefined;
  readonly marks: Marks | undefined;
  readonly topSubjects: TopSubjects | undefined;

  readonly #startUp: StartUp | undefined;
  /** Why Redis has refused this client, such as a wrong password. */
  #accessProblem: string | undefined;
  #outageReason = 'no connection yet';
  #closed = false;
  readonly #closeListeners = new Set<() => void>();

  constructor(options: SwitchgearOptions) {
    const { redis, namespace = 'sg', timeoutMs = 200 } = options;
    this.label = options.replica ?? `${hostname()}:${process.pid}`;
    this.namespace = namespace;
    this.keys = new Keys(namespace);
    this.fleetKeys = new FleetKeys(this.keys);
    this.events = new Events(options.logger);
    this.registry = new Registry(this.events, () => this.now());
    this.timeoutMs = timeoutMs;
    this.whenRedisDown = options.whenRedisDown ?? 'local';
    this.clock = options.clock && checkedClock(options.clock);
    this.timers = redis === 'memory' ? applicationTimers() : realTimers;
    if (redis === 'memory') return;

    const { keys, id, clock, events, label, registry, messages } = this;
    const store = new Store({ redis, keys, id, timeoutMs, clock, events });
    const link = { store, keys: this.fleetKeys, id };
    const startUp = new StartUp(store);
    const marks = new Marks(link, messages);
    this.store = store;
    this.#startUp = startUp;
    this.marks = marks;
    this.heartbeat = new Heartbeat(link, { label, registry, events, messages, marks, startUp });
    this.topSubjects = new TopSubjects(store, this.fleetKeys, () => this.now());
    this.heartbeat.addReporter(this.topSubjects);

    events.on('degraded', ({ reason }) => {
      this.#outageReason = reason;
    });
    store.on('message', (message) => messages.receive(message));
    store.on('denied', (message) => {
      this.#accessProblem = message;
      startUp.giveUp();
    });
  }

  /** What began the present or the last outage. */
  get outageReason(): string {
    return this.#outageReason;
  }

  /** The time that scripts decide on, as well as this process can know it. */
  now(): number {
    return this.clock?.() ?? this.heartbeat?.timeAt(performance.now()) ?? Date.now();
  }

  /**
   * Every call that may go to Redis starts here. Throws `OverloadedError` if too many are pending. During start-up it
   * returns a promise to wait for before reading a policy's settings. `unseen` counts pending calls that the store
   * does not see one by one.
   */
  beginCall(policy: string, unseen = 0): Promise<void> | undefined {
    if (this.isOverloaded(unseen)) throw new OverloadedError(policy);
    return this.#startUp?.wait();
  }

  /** Whether `beginCall` would throw. A shadow policy asks first, since it must let the call through. */
  isOverloaded(unseen = 0): boolean {
    const held = this.#startUp?.waiting ?? 0;
    const pending = held > 0 ? held : (this.store?.pending ?? 0) + unseen;
    return pending >= MAX_PENDING_CALLS;
  }

  /** Beats until a beat succeeds, or fails in a way that waiting cannot cure. */
  async ready(): Promise<void> {
    this.#accessProblem = undefined;
    for (;;) {
      const failure = await this.heartbeat?.beat();
      if (failure === undefined) break;
      if (this.#closed) throw new SwitchgearError('CLOSED', 'The client was closed before it was ready');
      if (this.#accessProblem) throw new ConfigError('redis', this.#accessProblem);
      if (isForeignValue(failure.message)) {
        throw new ConfigError('namespace', `has a key that something else wrote: ${failure.message}`);
      }
      await delay(READY_RETRY_MS);
    }
    await this.marks?.load();
  }

  /** Calls `listener` when `close` has finished, or at once if it has begun. Returns the function that removes it. */
  onClosed(listener: () => void): () => void {
    if (this.#closed) listener();
    else this.#closeListeners.add(listener);
    return () => void this.#closeListeners.delete(listener);
  }

  /** `finish` sends the policies' last releases and outcomes, while the connection is still open. */
  async close(finish: () => Promise<unknown>): Promise<void> {
    this.#closed = true;
    this.#startUp?.end();
    await finish();
    await this.heartbeat?.stop().catch(() => {
      // Redis is down. The replica drops out when its heartbeat lapses.
    });
    await this.store?.close();
    for (const listener of this.#closeListeners) listener();
  }
}

/** A client that has a Redis. */
export interface Connected {
  readonly runtime: Runtime;
  readonly store: Store;
}

/** The method by which the package's other entry points reach the runtime behind a client or a limiter. */
export const RUNTIME: unique symbol = Symbol.for('switchgear.runtime');

export interface HasRuntime {
  [RUNTIME](): Runtime;
}

export function runtimeOf(owner: object): Runtime | undefined {
  return (owner as Partial<HasRuntime> | undefined)?.[RUNTIME]?.();
}
