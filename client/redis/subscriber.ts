import { clearInterval, setInterval } from 'node:timers';
import type { Redis } from 'ioredis';
import { isDenied } from './errors.js';
import type { Topology } from './topology.js';

const TICK_MS = 250;
const TICKS_BETWEEN_PINGS = 4;
/** Counted in ticks, so that a stalled event loop does not use the time up. */
const TICKS_OF_PATIENCE = 12;

interface SubscriberHost {
  onMessage(text: string): void;
  /** Messages may have been missed before this. */
  onSubscribed(): void;
  onDenied(message: string): void;
}

/** Keeps one connection subscribed. On Cluster any node will do, since each hears every message. */
export class Subscriber {
  /** Resolves once the first attempt has succeeded or failed. */
  readonly attempted: Promise<void>;
  #settleAttempt = (): void => {};
  #connection: Redis | undefined;
  #quietTicks = 0;
  readonly #timer = setInterval(() => this.#tick(), TICK_MS).unref();

  constructor(
    private readonly topology: Topology,
    private readonly channels: string[],
    private readonly host: SubscriberHost,
  ) {
    this.attempted = new Promise((resolve) => {
      this.#settleAttempt = resolve;
    });
    topology.client.on('ready', () => this.#open());
  }

  close(): void {
    clearInterval(this.#timer);
    this.#drop();
  }

  #open(): void {
    const primaries = this.topology.primaries();
    const node = primaries[Math.floor(Math.random() * primaries.length)];
    if (this.#connection || !node || this.topology.client.status !== 'ready') return;
    const connection = node.duplicate({
      lazyConnect: false,
      enableOfflineQueue: true,
      enableReadyCheck: false,
      retryStrategy: null,
      sentinelRetryStrategy: () => null,
    });
    this.#connection = connection;
    this.#quietTicks = 0;
    // The main connection meets the same faults, and reports them.
    connection.on('error', () => {});
    connection.on('end', () => this.#connection === connection && this.#drop());
    connection.on('message', (_channel: string, text: string) => this.host.onMessage(text));
    connection
      .subscribe(...this.channels)
      .then(
        () => this.host.onSubscribed(),
        ({ message }: Error) => isDenied(message) && this.host.onDenied(message),
      )
      .then(this.#settleAttempt);
  }

  #tick(): void {
    if (++this.#quietTicks > TICKS_OF_PATIENCE) this.#drop();
    const connection = this.#connection;
    if (!connection) {
      this.#open();
    } else if (this.#quietTicks === TICKS_BETWEEN_PINGS && connection.mode === 'subscriber') {
      connection.ping().then(
        () => {
          this.#quietTicks = 0;
        },
        () => {},
      );
    }
  }

  #drop(): void {
    this.#connection?.disconnect();
    this.#connection = undefined;
    this.#settleAttempt();
  }
}
