import type { Batch } from './batch.js';
import { RedisFailure, type Values } from './call.js';
import { cannotServe, isDenied, isRedirected, isScriptMissing } from './errors.js';
import { RedisClock } from './redis-clock.js';
import type { Topology } from './topology.js';
import { Watchdog } from './watchdog.js';

/** A burst waits here rather than in Redis, where it would outlast its deadline. */
const MAX_CALLS_IN_FLIGHT = 2048;
const MAX_RESENDS = 50;

/** What a lane needs from the store that owns it. */
export interface LaneHost {
  readonly topology: Topology;
  readonly timeoutMs: number;
  readonly channel: string;
  readonly clock: (() => number) | undefined;
  onDown(lane: Lane, reason: string): void;
  /** An error that fails calls without meaning that the node is down. */
  onError(message: string): void;
}

/** The traffic to one node, and the verdict on whether it is down. */
export class Lane {
  readonly clock = new RedisClock();
  /** Set while the node is down: the answer to every new call. */
  failure: RedisFailure | undefined;
  heardAt = performance.now();

  #waiting: Batch[] = [];
  /** Came back without having run. They go first, to keep calls in order. */
  #returned: Batch[] = [];
  /** Oldest first. Not a Set, whose discarded tables keep answered batches alive until a full collection. */
  readonly #inFlight: Batch[] = [];
  #callsInFlight = 0;
  #callsQueued = 0;
  #waitingSince = 0;
  /** When the newest of the answered batches was sent. */
  #answeredUpTo = 0;
  #straggler: Batch | undefined;
  readonly #watchdog: Watchdog;

  constructor(
    readonly address: string,
    private readonly host: LaneHost,
  ) {
    this.#watchdog = new Watchdog(host.timeoutMs, {
      waitingSince: () => (this.#inFlight.length > 0 ? this.#waitingSince : undefined),
      onSilence: () => this.abandon(`no reply for ${host.timeoutMs} ms`),
      onTick: () => this.#dropStragglers(),
    });
  }

  get pending(): number {
    return this.#callsQueued + this.#callsInFlight;
  }

  /**
   * Where every turn of the event loop is long, replies are read so late that the clock's estimate may be early by
   * more than the timeout, and no deadline could be met. The wait for a reply, and so the deadline, then start later.
   */
  get #allowanceMs(): number {
    return Math.max(0, this.clock.doubtMs - this.host.timeoutMs / 2);
  }

  /** Only a probe is given to a lane that is down. */
  enqueue(batch: Batch): void {
    this.#waiting.push(batch);
    this.#callsQueued += batch.calls.length;
    this.#pump();
  }

  /** Answers what has not been sent. What is in flight still gets its reply, or its timeout. */
  goDown(reason: string): void {
    const wasUp = this.failure === undefined;
    const failure = new RedisFailure(reason, false);
    this.failure = failure;
    const unsent = [...this.#returned, ...this.#waiting];
    [this.#returned, this.#waiting, this.#callsQueued] = [[], [], 0];
    if (wasUp) this.host.onDown(this, reason);
    for (const batch of unsent) batch.reject(failure);
  }

  /** Goes down, and stops waiting for replies too. */
  abandon(reason: string): void {
    const unanswered = [...this.#inFlight];
    for (const batch of unanswered) this.#land(batch);
    this.goDown(reason);
    const failure = new RedisFailure(reason, true);
    for (const batch of unanswered) batch.reject(failure);
  }

  #pump(): void {
    // With the clock unknown, a batch only comes back with the time. One is enough for that.
    while (this.#callsInFlight < (this.clock.known ? MAX_CALLS_IN_FLIGHT : 1)) {
      const batch = this.#returned.shift() ?? this.#waiting.shift();
      if (batch === undefined) return;
      this.#callsQueued -= batch.calls.length;
      this.#send(batch);
    }
  }

  #send(batch: Batch): void {
    const { topology, timeoutMs, clock, channel } = this.host;
    if (topology.client.status !== 'ready') {
      this.goDown('not connected');
      batch.reject(new RedisFailure('not connected', false));
      return;
    }
    batch.sentAt = performance.now();
    if (this.#inFlight.length === 0) this.#waitingSince = batch.sentAt + this.#allowanceMs;
    batch.dueAt = Math.max(batch.sentAt, this.#waitingSince) + timeoutMs;
    let command: string[];
    try {
      // The deadline is the first moment at which silence could make this lane give the batch up.
      command = batch.encode(this.clock.at(this.#waitingSince + timeoutMs), clock?.(), channel);
    } catch (error) {
      batch.reject(error as Error);
      return;
    }
    this.#inFlight.push(batch);
    this.#callsInFlight += batch.calls.length;
    this.#watchdog.arm();
    topology.client.call(batch.withSource ? 'eval' : 'evalsha', command).then(
      (reply) => this.#onReply(batch, reply as Values),
      (error: Error) => this.#onError(batch, error),
    );
  }

  /** False if the batch was given up already, and its callers answered. */
  #land(batch: Batch): boolean {
    const index = this.#inFlight.indexOf(batch);
    if (index < 0) return false;
    if (index === 0) this.#inFlight.shift();
    else this.#inFlight.splice(index, 1);
    this.#callsInFlight -= batch.calls.length;
    return true;
  }

  #hear(batch: Batch, redisNow?: number): void {
    this.heardAt = performance.now();
    if (redisNow !== undefined && this.#inFlight.includes(batch))
      this.clock.observe(redisNow, batch.sentAt, this.heardAt);
    this.#waitingSince = Math.max(this.#waitingSince, this.heardAt + this.#allowanceMs);
    this.#answeredUpTo = Math.max(this.#answeredUpTo, batch.sentAt);
  }

  #onReply(batch: Batch, reply: Values): void {
    this.#hear(batch, reply[0] as number);
    if (!this.#land(batch)) return;
    if (reply.length === 1) this.#resend(batch, 'calls keep reaching Redis after their deadline');
    else batch.deliver(reply, (message) => this.#onRefusal(message));
    this.#pump();
  }

  #onError(batch: Batch, { name, message }: Error): void {
    const answered = name === 'ReplyError' || isRedirected(message);
    if (answered) this.#hear(batch);
    if (!this.#land(batch)) return;
    if (!answered) {
      this.clock.forget();
      this.goDown('the connection closed');
      batch.reject(new RedisFailure('the connection closed', true));
    } else if (isScriptMissing(message) || isRedirected(message)) {
      batch.withSource ||= isScriptMissing(message);
      this.#resend(batch, message);
    } else {
      this.#onRefusal(message);
      batch.reject(new RedisFailure(message, false));
    }
    this.#pump();
  }

  #onRefusal(message: string): void {
    if (cannotServe(message) && !isDenied(message)) this.goDown(message);
    else this.host.onError(message);
  }

  /** Safe only because Redis has said that it ran nothing. */
  #resend(batch: Batch, problem: string): void {
    if (++batch.resends > MAX_RESENDS) {
      this.host.onError(problem);
      batch.reject(new RedisFailure(problem, false));
    } else {
      this.#returned.push(batch);
      this.#callsQueued += batch.calls.length;
    }
  }

  /**
   * A node answers in order, so a batch that later ones have passed was redirected to another node. If that node is
   * silent, this lane never is. Seeing the same one on two ticks rules out a stall of our own.
   */
  #dropStragglers(): void {
    const [oldest] = this.#inFlight;
    const now = performance.now();
    const isPassed = ({ sentAt, dueAt }: Batch): boolean => sentAt < this.#answeredUpTo && dueAt < now;
    if (oldest !== undefined && oldest === this.#straggler) {
      for (const batch of this.#inFlight.filter(isPassed)) {
        this.#land(batch);
        batch.reject(new RedisFailure('no reply from the node that the call was redirected to', true));
      }
      this.#pump();
    }
    this.#straggler = oldest !== undefined && isPassed(oldest) ? oldest : undefined;
  }
}
