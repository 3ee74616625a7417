// One socket to Redis. ioredis speaks the protocol, and does nothing else: it never queues, resends, times out or
// reconnects by itself. The socket is opened only when its owner asks.
import { EventEmitter } from 'node:events';
import { Redis, type RedisOptions } from 'ioredis';
import { clearInterval, detached, setInterval } from '../core/timers.js';
import { errorText } from './errors.js';
import { versionProblem } from './requirements.js';

/** These replace whatever the application set on its own client. */
const OPTIONS = {
  // ioredis would otherwise hold calls while Redis is away, and send again one whose reply was lost.
  enableOfflineQueue: false,
  maxRetriesPerRequest: 0,
  autoResendUnfulfilledCommands: false,
  reconnectOnError: null,
  // The owner of a connection decides when it is opened again.
  lazyConnect: true,
  retryStrategy: null,
  sentinelRetryStrategy: () => null,
  // Its own timeouts take a stalled event loop for a dead server. See watchdog.ts.
  commandTimeout: undefined,
  socketTimeout: undefined,
  connectTimeout: 10_000,
  disconnectTimeout: 50,
  maxLoadingRetryTime: 200,
  // See sentinel.ts.
  failoverDetector: false,
  role: 'master',
  // The admin server must find the same keys, and knows only the namespace.
  keyPrefix: '',
  stringNumbers: false,
  enableAutoPipelining: false,
  protocol: 2,
  replyMapping: 'legacy',
  // These send commands that the documented ACL does not allow.
  disableClientInfo: true,
  connectionName: undefined,
  readOnly: false,
  maintNotifications: 'disabled',
} satisfies RedisOptions;

export type Credentials = Pick<RedisOptions, 'username' | 'password' | 'sentinelUsername' | 'sentinelPassword'>;

interface ConnectionEvents {
  /** The server has accepted the socket. */
  connect: [];
  ready: [];
  /** It has closed, or could not be opened. */
  close: [wasReady: boolean];
  /** Why it could not be opened, or why it closed. The text holds no secret. */
  problem: [string];
  /** Its owner has closed it for good. */
  end: [];
}

/** Its traffic serves many requests, so tracing must not see it as part of whichever one set it off. */
class SharedRedis extends Redis {
  override connect(...args: Parameters<Redis['connect']>): Promise<void> {
    return detached(() => super.connect(...args));
  }

  override sendCommand(...args: Parameters<Redis['sendCommand']>): unknown {
    return detached(() => super.sendCommand(...args));
  }
}

/** How long to wait before opening a connection again. Jittered, so that a fleet does not come back in step. */
export const reconnectDelayMs = (attempt: number): number => Math.min(attempt * 50, 300) * (0.5 + Math.random());

export class Connection extends EventEmitter<ConnectionEvents> {
  readonly client: Redis;
  #problem: string | undefined;
  #wasReady = false;
  #closed = false;

  /** `credentials` is read at each `open`, since an application may replace its password while it runs. */
  constructor(
    options: RedisOptions,
    private readonly credentials: () => Credentials,
  ) {
    super();
    this.client = new SharedRedis({ ...options, ...OPTIONS });
    this.#requireVersion();
    this.client.on('connect', () => this.emit('connect'));
    this.client.on('ready', () => {
      this.#wasReady = true;
      this.#problem = undefined;
      if (this.isReady) this.emit('ready');
    });
    this.client.on('error', (error) => this.#onError(error));
    this.client.on('end', () => {
      const wasReady = this.#wasReady;
      this.#wasReady = false;
      if (!this.#closed) this.emit('close', wasReady);
    });
  }

  get isReady(): boolean {
    const { status, stream } = this.client;
    return status === 'ready' && !this.#closed && stream.writable && !stream.readableEnded;
  }

  get isClosed(): boolean {
    return this.#closed;
  }

  /** Why the last attempt to open it failed. */
  get problem(): string {
    return this.#problem ?? 'the connection closed';
  }

  /** Does nothing if it is open, or being opened. */
  open(): void {
    const { status, options } = this.client;
    // ioredis sets its status a tick before it tells of the close, which the owner must hear of first.
    if (this.#closed || this.#wasReady || (status !== 'wait' && status !== 'end')) return;
    runFakedTicks();
    Object.assign(options, this.credentials());
    this.client.connect().catch(() => {
      // The 'error' and 'end' events tell of it.
    });
  }

  /** Drops the socket. One that is still being opened is spared, or a slow name lookup would never finish. */
  hangUp(): void {
    const { stream } = this.client;
    if (stream && !stream.connecting) stream.destroy();
  }

  /** Closes it for good. */
  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    runFakedTicks();
    if (this.client.status !== 'end') this.client.disconnect();
    this.emit('end');
  }

  /**
   * On an old Redis a script would fail halfway, and leave its first writes behind. ioredis shows the reply to its
   * INFO to the connector before it is ready, so checking there costs no round trip. The hook is not public.
   */
  #requireVersion(): void {
    const { connector } = this.client as unknown as { connector: { check(info: Record<string, string>): boolean } };
    const checkRole = connector.check.bind(connector);
    connector.check = (info) => {
      const problem = versionProblem(info.redis_version);
      if (problem) this.#report(problem);
      return !problem && checkRole(info);
    };
  }

  #report(problem: string): void {
    this.#problem = problem;
    this.emit('problem', problem);
  }

  #onError(error: Error & { command?: { name: string } }): void {
    if (this.#closed) return;
    const { password, sentinelPassword } = this.client.options;
    let text = errorText(error);
    for (const secret of [password, sentinelPassword]) if (secret) text = text.replaceAll(secret, '***');
    this.#report(text);
    // ioredis would carry on in database 0, among someone else's keys.
    if (error.command?.name === 'select') this.hangUp();
  }
}

/** The clock of @sinonjs/fake-timers, which Jest and Vitest also use. Each of its fakes points to it. */
interface FakeClock {
  runMicrotasks(): void;
}

const fakeClock = (): FakeClock | undefined => (process.nextTick as { clock?: FakeClock }).clock;

let watched: FakeClock | undefined;

/**
 * Jest and sinon fake `process.nextTick` by default, and ioredis cannot connect without it. If it is faked now, this
 * runs its callbacks within a millisecond, until the real one is back.
 */
export function runFakedTicks(): void {
  const clock = fakeClock();
  if (clock === undefined || clock === watched) return;
  watched = clock;
  const timer = setInterval(() => {
    clock.runMicrotasks();
    if (fakeClock() === clock) return;
    clearInterval(timer);
    if (watched === clock) watched = undefined;
    runFakedTicks();
  }, 1).unref();
}
