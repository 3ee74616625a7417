// The way to Redis, and all that the rest of Switchgear sees of this folder's connections. It gathers the calls of one
// turn of the event loop into batches, and hands them to the topology: single.ts or cluster.ts.
import { EventEmitter } from 'node:events';
import { contain, type Events } from '../core/events.js';
import { delay, setImmediate } from '../core/timers.js';
import { Batch } from './batch.js';
import { type Call, RedisFailure, type Script, type Values } from './call.js';
import { ClusterTopology } from './cluster.js';
import { connectorFor } from './connect.js';
import { Health, type HealthEvents } from './health.js';
import type { Keys } from './keys.js';
import { SingleTopology } from './single.js';
import { Subscriber } from './subscriber.js';
import { Pauses } from './watchdog.js';

/** A batch is sent before the turn ends once it has this many calls. The number follows the load, between these two. */
const MIN_BATCH_CALLS = 8;
const MAX_BATCH_CALLS = 64;
/** How fast that number falls, for each flush. */
const BATCH_DECAY = 0.95;

/** Redis's JSON decoder stops at a lone surrogate, and would take the rest of the batch with it. */
const toJson = (value: unknown): string =>
  JSON.stringify(value, (_, field) => (typeof field === 'string' ? field.toWellFormed() : field));

interface StoreEvents extends HealthEvents {
  /** What a script or another client published. Any field may be missing or wrong: it came over the network. */
  message: [Record<string, unknown>];
  /** The subscription is in place. Messages sent before it are lost. */
  subscribed: [];
}

interface StoreOptions {
  redis: unknown;
  keys: Keys;
  /** Names this client's private channel. */
  id: string;
  timeoutMs: number;
  clock: (() => number) | undefined;
  events: Events;
}

export class Store extends EventEmitter<StoreEvents> {
  readonly subscriber: Subscriber;

  readonly #topology: SingleTopology | ClusterTopology;
  readonly #health: Health;
  readonly #pauses: Pauses;
  /** The batches of this turn, which have not been handed to the topology. */
  #open: Batch[] = [];
  #openCalls = 0;
  #batchCalls = MIN_BATCH_CALLS;
  #flushScheduled = false;
  #closed: RedisFailure | undefined;

  constructor({ redis, keys, id, timeoutMs, clock, events }: StoreOptions) {
    super();
    const connector = connectorFor(redis, timeoutMs);
    const channel = keys.channel(connector.isCluster ? 0 : connector.database);
    const health = new Health(events);
    const pauses = new Pauses();
    const subscriber = new Subscriber([channel, `${channel}:${id}`], health, () => this.#topology.connectSubscriber());
    this.#health = health;
    this.#pauses = pauses;
    this.subscriber = subscriber;

    health.on('up', () => {
      subscriber.open();
      this.emit('up');
    });
    health.on('down', () => this.emit('down'));
    health.on('denied', (problem) => this.emit('denied', problem));
    subscriber.on('subscribed', () => this.emit('subscribed'));
    subscriber.on('message', (text) => this.#deliverMessage(text, events));

    const context = { timeoutMs, keys, channel, clock, health, pauses, subscriber };
    this.#topology = connector.isCluster
      ? new ClusterTopology(connector, context)
      : new SingleTopology(connector, context);
  }

  /** Calls not yet answered. */
  get pending(): number {
    return this.#openCalls + this.#topology.pending;
  }

  /** Whether a call on this key would fail at once. */
  isDown(key: string): boolean {
    if (this.#closed) return true;
    return this.#health.anyDown && this.#topology.isDown(key);
  }

  /** Sends the call with the others of this turn. A full batch goes at once, so earlier calls may be answered here. */
  submit(call: Call): void {
    if (this.#openCalls >= this.#batchCalls) this.flush();
    const slot = this.#topology.slotOf(call.keys[0] as string);
    this.#batchFor(call.script, slot).add(call);
    this.#openCalls++;
    if (this.#flushScheduled) return;
    // An immediate, unlike a tick, runs after every ready socket has been read, so separate requests share a batch.
    this.#flushScheduled = true;
    setImmediate(() => {
      this.#flushScheduled = false;
      this.flush();
    });
  }

  /** `submit` as a promise, for calls off the hot path. `spec` and `args` are sent as JSON. */
  call(script: Script, keys: readonly string[], spec: unknown = 0, args: unknown = 0): Promise<Values> {
    return new Promise((resolve, reject) => {
      const text = toJson(args);
      this.submit({ script, keys, spec: toJson(spec), encode: () => text, resolve, reject });
    });
  }

  /** Sends what has been submitted, without waiting for the turn to end. */
  flush(): void {
    const batches = this.#open;
    if (batches.length === 0) return;
    // Two batches for the calls that are usually pending: Redis works on one while this process fills the other.
    // More than that would cost both sides more than they gain.
    const wanted = Math.max(this.pending / 2, this.#batchCalls * BATCH_DECAY, MIN_BATCH_CALLS);
    this.#batchCalls = Math.min(wanted, MAX_BATCH_CALLS);
    this.#open = [];
    this.#openCalls = 0;
    if (this.#closed) for (const batch of batches) batch.reject(this.#closed);
    else this.#topology.send(batches);
  }

  /** The first connection has taken too long, and now counts as an outage. */
  stopWaiting(): void {
    this.#health.stopWaiting();
  }

  /** Calls made so far get their answers first, within the bound that every wait for Redis has. */
  async close(): Promise<void> {
    this.flush();
    this.#closed = new RedisFailure('the client is closed', false);
    this.#health.stop();
    this.subscriber.close();
    while (this.#topology.isBusy) await delay(1);
    this.#pauses.stop();
    this.#topology.close(this.#closed.message);
  }

  #deliverMessage(text: string, events: Events): void {
    const message = parseObject(text);
    if (message === undefined) {
      events.log('debug', {}, 'Ignored a message that is not a JSON object');
      return;
    }
    // No call is waiting that could fail with a listener's error, and to throw it would end the process.
    for (const listener of this.listeners('message')) {
      contain(
        () => listener(message),
        (err) => events.log('error', { err }, 'A message listener failed'),
      );
    }
  }

  /** Calls share a batch only if they have the same script and slot. */
  #batchFor(script: Script, slot: number): Batch {
    for (const batch of this.#open) if (batch.slot === slot && batch.script === script) return batch;
    const batch = new Batch(script, slot);
    this.#open.push(batch);
    return batch;
  }
}

function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(text);
    return typeof value === 'object' && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}
