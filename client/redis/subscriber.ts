import { clearInterval, setInterval } from '../core/timers.js';
import type { Connection } from './connection.js';
import { cannotServe, errorText } from './errors.js';

const TICK_MS = 250;
/** Times are counted in ticks, so that a stalled event loop does not use them up. */
const TICKS_TO_CONNECT = 12;
/** Each PING costs Redis a read and a write, which is much of what an idle replica costs it. */
const TICKS_BETWEEN_PINGS = 12;
const TICKS_TO_ANSWER = 8;
/** The wait between attempts doubles up to this, before jitter. */
const MAX_TICKS_TO_RETRY = 120;

interface SubscriberHost {
  /** A new connection to a node that is reachable now, if one is. */
  connect(): Connection | undefined;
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
  #connection: Connection | undefined;
  #quietTicks = 0;
  /** Connections lost since the last subscription. */
  #failures = 0;
  #ticksToRetry = 0;
  #closed = false;
  readonly #timer = setInterval(() => this.#tick(), TICK_MS).unref();

  constructor(
    private readonly channels: string[],
    private readonly host: SubscriberHost,
  ) {
    this.attempted = new Promise((resolve) => {
      this.#settleAttempt = resolve;
    });
  }

  /** Subscribes now, unless that is done or under way. */
  open(): void {
    const connection = this.#connection || this.#closed ? undefined : this.host.connect();
    if (connection === undefined) return;
    this.#connection = connection;
    this.#quietTicks = 0;
    this.#ticksToRetry = 0;
    // The main connection meets the same problems, and reports them.
    connection.on('close', () => this.#drop()).on('ready', () => this.#subscribe(connection));
    connection.on('connect', () => this.#hear());
    connection.client.on('message', (_channel: string, text: string) => this.host.onMessage(text));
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
          this.host.onSubscribed();
        },
        (error: Error) => {
          if (error.name === 'ReplyError' && !cannotServe(error.message)) this.host.onDenied(errorText(error));
        },
      )
      .then(this.#settleAttempt);
  }

  #hear(): void {
    this.#quietTicks = 0;
  }

  #tick(): void {
    const client = this.#connection?.client;
    const subscribed = client?.mode === 'subscriber';
    if (!client) {
      if (--this.#ticksToRetry <= 0) this.open();
    } else if (++this.#quietTicks > (subscribed ? TICKS_BETWEEN_PINGS + TICKS_TO_ANSWER : TICKS_TO_CONNECT)) {
      this.#drop();
    } else if (this.#quietTicks === TICKS_BETWEEN_PINGS && subscribed) {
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
