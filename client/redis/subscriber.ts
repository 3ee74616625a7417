// Keeps one connection subscribed to the client's channels, and replaces it when it closes or goes silent. On Cluster
// any node will do, since each hears every message.
import { EventEmitter } from 'node:events';
import { clearInterval, setInterval } from '../core/timers.js';
import type { Connection } from './connection.js';
import { cannotServe, errorText } from './errors.js';
import type { Health } from './health.js';

const TICK_MS = 250;
/** Times are counted in ticks, so that a stalled event loop does not use them up. */
const TICKS_TO_CONNECT = 12;
/** Each PING costs Redis a read and a write, which is much of what an idle replica costs it. */
const TICKS_BETWEEN_PINGS = 12;
const TICKS_TO_ANSWER = 8;
/** The wait between attempts doubles up to this, before jitter. */
const MAX_TICKS_TO_RETRY = 120;

interface SubscriberEvents {
  message: [text: string];
  /** Messages may have been missed before this. */
  subscribed: [];
}

export class Subscriber extends EventEmitter<SubscriberEvents> {
  /** Resolves once the first attempt has succeeded or failed. */
  readonly attempted: Promise<void>;
  #settleAttempt = (): void => {};
  #connection: Connection | undefined;
  #quietTicks = 0;
  /** Connections lost since the last subscription. */
  #failures = 0;
  #ticksToRetry = 0;
  #closed = false;
  readonly #timer = setInterval(() => this.#tick(), TICK_MS).unref();

  /** `connect` gives a new connection to a node that is reachable now, if one is. */
  constructor(
    private readonly channels: string[],
    private readonly health: Health,
    private readonly connect: () => Connection | undefined,
  ) {
    super();
    this.attempted = new Promise((resolve) => {
      this.#settleAttempt = resolve;
    });
  }

  /** Subscribes now, unless that is done or under way. */
  open(): void {
    if (this.#connection || this.#closed) return;
    const connection = this.connect();
    if (connection === undefined) return;
    this.#connection = connection;
    this.#quietTicks = 0;
    this.#ticksToRetry = 0;
    // The main connection meets the same problems, and reports them.
    connection.on('close', () => this.#drop()).on('ready', () => this.#subscribe(connection));
    connection.on('connect', () => this.#hear());
    connection.client.on('message', (_channel: string, text: string) => this.emit('message', text));
    connection.open();
  }

  /** Subscribes afresh. A server that is no longer in use goes on answering pings, but has no messages. */
  reopen(): void {
    this.#connection?.close();
    this.#connection = undefined;
    this.open();
  }

  close(): void {
    this.#closed = true;
    clearInterval(this.#timer);
    this.#drop();
  }

  #subscribe({ client }: Connection): void {
    this.#hear();
    client
      .subscribe(...this.channels)
      .then(
        () => {
          this.#failures = 0;
          this.emit('subscribed');
        },
        (error: Error) => {
          const isRefused = error.name === 'ReplyError' && !cannotServe(error.message);
          if (isRefused) this.health.reportChannelError(errorText(error));
        },
      )
      .then(this.#settleAttempt);
  }

  #hear(): void {
    this.#quietTicks = 0;
  }

  #tick(): void {
    if (this.#connection === undefined) {
      if (--this.#ticksToRetry <= 0) this.open();
      return;
    }
    const { client } = this.#connection;
    const isSubscribed = client.mode === 'subscriber';
    const maxQuietTicks = isSubscribed ? TICKS_BETWEEN_PINGS + TICKS_TO_ANSWER : TICKS_TO_CONNECT;
    this.#quietTicks++;
    if (this.#quietTicks > maxQuietTicks) {
      this.#drop();
    } else if (isSubscribed && this.#quietTicks === TICKS_BETWEEN_PINGS) {
      client.ping().then(
        () => this.#hear(),
        () => {},
      );
    }
  }

  #drop(): void {
    this.#connection?.close();
    this.#connection = undefined;
    // Jittered, so that a fleet does not try in step on a Redis that is short of connections.
    this.#ticksToRetry = Math.min(2 ** this.#failures++, MAX_TICKS_TO_RETRY) * (0.5 + Math.random() / 2);
    this.#settleAttempt();
  }
}
