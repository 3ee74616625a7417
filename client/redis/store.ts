import { EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers';
import { setTimeout as delay } from 'node:timers/promises';
import type { Events } from '../core/events.js';
import { Batch } from './batch.js';
import { type Call, RedisFailure, type Script, type Values } from './call.js';
import { connect } from './connect.js';
import { isDenied } from './errors.js';
import { Health } from './health.js';
import type { Keys } from './keys.js';
import { Lane, type LaneHost } from './lane.js';
import { Subscriber } from './subscriber.js';
import type { Topology } from './topology.js';

const MIN_BATCH_CALLS = 8;
const MAX_BATCH_CALLS = 64;
const BATCH_DECAY = 0.95;
const SLOTS = 16_384;

/** Redis's JSON decoder stops at a lone surrogate, and would take the rest of the batch with it. */
const toJson = (value: unknown): string =>
  JSON.stringify(value, (_, field) => (typeof field === 'string' ? field.toWellFormed() : field));

/** What a script or another client published. Any field may be missing or wrong: it came over the network. */
export interface Message {
  type: string;
  [field: string]: unknown;
}

interface StoreEvents {
  /** A node takes writes: for the first time, or again after an outage. */
  up: [];
  message: [Message];
  /** The subscription is in place. Messages sent before it are lost. */
  subscribed: [];
  /** Redis refuses our credentials or a command. */
  denied: [string];
}

export interface StoreOptions {
  redis: unknown;
  keys: Keys;
  /** Names this client's private channel. */
  id: string;
  timeoutMs: number;
  clock: (() => number) | undefined;
  events: Events;
}

/** The way to Redis: gathers the calls of one turn of the event loop into script calls, and routes them by node. */
export class Store extends EventEmitter<StoreEvents> implements LaneHost {
  readonly topology: Topology;
  readonly timeoutMs: number;
  readonly channel: string;
  readonly clock: (() => number) | undefined;
  readonly subscriber: Subscriber;

  readonly #events: Events;
  readonly #health: Health;
  readonly #lanes = new Map<string, Lane>();
  #open = new Map<number, Batch>();
  #openCalls = 0;
  #batchCalls = MIN_BATCH_CALLS;
  #flushScheduled = false;
  #closed: RedisFailure | undefined;
  #connectError = 'no connection yet';

  constructor({ redis, keys, id, timeoutMs, clock, events }: StoreOptions) {
    super();
    this.topology = connect(redis);
    this.timeoutMs = timeoutMs;
    this.clock = clock;
    this.channel = keys.channel(this.topology.database);
    this.#events = events;
    this.#health = new Health(this, keys, events);
    this.subscriber = new Subscriber(this.topology, [this.channel, `${this.channel}:${id}`], {
      onMessage: (text) => this.#onMessage(text),
      onSubscribed: () => this.emit('subscribed'),
      onDenied: (message) => events.warn('CHANNEL_DENIED', `Changes will reach this replica slowly: ${message}`),
    });

    const { client } = this.topology;
    client.on('ready', () => this.#health.hurry());
    for (const event of ['error', 'node error']) client.on(event, (error: Error) => this.#onConnectError(error));
    this.topology.onClose((address) => {
      this.#lane(address).clock.forget();
      this.#lane(address).goDown('the connection closed');
    });

    // Redis starts out down, with no announcement, and comes up the way it does after an outage.
    const lane = this.#lane(this.topology.addressOf(0));
    lane.failure = new RedisFailure('not connected', false);
    void this.#health.nurse(lane);
  }

  /** Calls not yet answered. */
  get pending(): number {
    let pending = this.#openCalls;
    for (const lane of this.#lanes.values()) pending += lane.pending;
    return pending;
  }

  /** Whether a call on this key would fail at once. */
  isDown(key: string): boolean {
    if (this.#closed) return true;
    return this.#health.anyDown && this.#laneOf(this.topology.slotOf(key)).failure !== undefined;
  }

  /** Sends the call with the others of this turn. A full batch goes at once, so earlier calls may be answered here. */
  submit(call: Call): void {
    if (this.#openCalls >= this.#batchCalls) this.flush();
    const slot = this.topology.slotOf(call.keys[0] as string);
    const group = call.script.id * SLOTS + slot;
    let batch = this.#open.get(group);
    if (batch === undefined) {
      batch = new Batch(call.script, slot);
      this.#open.set(group, batch);
    }
    batch.calls.push(call);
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
      this.submit({ script, keys, spec: toJson(spec), args: toJson(args), resolve, reject });
    });
  }

  /** Sends what has been submitted, without waiting for the turn to end. */
  flush(): void {
    const batches = this.#open;
    if (batches.size === 0) return;
    // Two batches for the calls that are usually pending: Redis works on one while this process fills the other.
    // More than that would cost both sides more than they gain.
    const wanted = Math.max(this.pending / 2, this.#batchCalls * BATCH_DECAY, MIN_BATCH_CALLS);
    this.#batchCalls = Math.min(wanted, MAX_BATCH_CALLS);
    this.#open = new Map();
    this.#openCalls = 0;
    this.topology.together(() => {
      for (const batch of batches.values()) {
        const lane = this.#laneOf(batch.slot);
        const failure = this.#closed ?? lane.failure;
        if (failure) batch.reject(failure);
        else lane.enqueue(batch);
      }
    });
  }

  /** The first connection has taken too long, and now counts as an outage. */
  stopWaiting(): void {
    if (this.#health.anyDown) this.#health.announce(this.#connectError);
  }

  /** Calls made so far get their answers first, which a silent node delays by `timeoutMs` at most. */
  async close(): Promise<void> {
    this.flush();
    this.#closed = new RedisFailure('the client is closed', false);
    this.#health.stop();
    while ([...this.#lanes.values()].some((lane) => lane.pending > 0 && !lane.failure)) await delay(1);
    for (const lane of this.#lanes.values()) lane.abandon(this.#closed.message);
    this.subscriber.close();
    this.topology.client.disconnect();
  }

  onUp(): void {
    this.emit('up');
  }

  onDown(lane: Lane, reason: string): void {
    void this.#health.nurse(lane);
    this.#health.announce(this.topology.client.isCluster ? `${lane.address}: ${reason}` : reason);
  }

  onError(message: string): void {
    if (!isDenied(message)) {
      this.#events.warn('REDIS_ERROR', `A call to Redis failed, and followed whenRedisDown: ${message}`);
      return;
    }
    this.#events.warn('REDIS_DENIED', `Redis refuses this client; check its credentials and ACL: ${message}`);
    this.emit('denied', message);
  }

  #onConnectError({ message, code }: NodeJS.ErrnoException): void {
    this.#connectError = message || code || this.#connectError;
    if (isDenied(message)) this.onError(message);
  }

  #onMessage(text: string): void {
    try {
      this.emit('message', JSON.parse(text));
    } catch (err) {
      this.#events.log('debug', { err }, 'Ignored a message that was not understood');
    }
  }

  #laneOf(slot: number): Lane {
    return this.#lane(this.topology.addressOf(slot));
  }

  #lane(address: string): Lane {
    let lane = this.#lanes.get(address);
    if (lane === undefined) {
      lane = new Lane(address, this);
      this.#lanes.set(address, lane);
    }
    return lane;
  }
}
