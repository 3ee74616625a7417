import { performance } from '../core/timers.js';
import { type Batch, type Reply, type ReplyErrors, redisNowOf } from './batch.js';
import { RedisFailure, type Script } from './call.js';
import type { Connection } from './connection.js';
import { cannotServe, errorText, isDenied, isScriptMissing } from './errors.js';
import { EXPIRED, InFlight, type Sent } from './in-flight.js';
import { RedisClock } from './redis-clock.js';
import type { ScriptCommand } from './script-command.js';
import { SendQueue } from './send-queue.js';
import type { NodeContext, NodeOwner } from './topology.js';
import { Watchdog } from './watchdog.js';

const MAX_RESENDS = 50;
/** Recovery waits for the deadlines of lost calls, so a first try gets a near one however long the timeout is. */
const FIRST_DEADLINE_MS = 500;
/** A connection that closes this soon after a pause of the process was most likely closed during it, for being idle. */
const AFTER_PAUSE_MS = 1000;

/** The traffic to one node, and whether that node is down. A batch is sent again only if it cannot have run. */
export class NodeConnection implements ReplyErrors {
  #failure: RedisFailure | undefined;
  #heardAt = performance.now();

  readonly #queue = new SendQueue();
  readonly #inFlight: InFlight;
  readonly #clock = new RedisClock();
  readonly #watchdog: Watchdog;
  /** Over the present connection. */
  readonly #scriptsSent = new Set<Script>();
  /** Silence is counted from here. It never goes back while a batch is in flight, whose deadline depends on it. */
  #waitingSince = 0;
  #lastPauseAt = -Infinity;
  /** The socket may have died while the process was paused. Nothing runs on it until it answers what was sent since. */
  #unconfirmed = false;

  constructor(
    readonly connection: Connection,
    private readonly context: NodeContext,
    private readonly owner: NodeOwner,
  ) {
    const { timeoutMs } = context;
    this.#inFlight = new InFlight(timeoutMs);
    this.#watchdog = new Watchdog(timeoutMs, {
      pending: () => this.pending,
      waitingSince: () => this.#waitingSince,
      onSilence: () => this.#onSilence(),
      onSlow: (cutoff) => this.#onSlow(cutoff),
    });
    connection.on('connect', () => this.#hear()).on('close', (wasReady) => this.#onClose(wasReady));
    connection.on('problem', (message) => context.health.onConnectError(message));
    connection.on('ready', () => {
      this.#hear();
      context.onConnected(connection);
      this.flush();
    });
    connection.open();
  }

  /** Set while the node is down: the answer to every new call. */
  get failure(): RedisFailure | undefined {
    return this.#failure;
  }

  /** Calls not yet answered. */
  get pending(): number {
    return this.#queue.calls + this.#inFlight.calls;
  }

  /** It is up, and has calls to answer. */
  get isBusy(): boolean {
    return this.pending > 0 && !this.#failure;
  }

  /** The time of its last sign of life, on `performance.now()`. */
  get heardAt(): number {
    return this.#heardAt;
  }

  /** Until then, a call that was lost with a connection may still reach Redis and run. */
  get lostUntil(): number {
    return this.#inFlight.lostUntil;
  }

  /** Queues a batch for the next `flush`. Only a probe is given to a node that is down. */
  enqueue(batch: Batch): void {
    if (this.pending === 0) this.#waitingSince = performance.now();
    this.#queue.add(batch);
    this.#watchdog.start();
  }

  /** Sends what is queued, as far as there is room. */
  flush(): void {
    if (this.#queue.calls === 0) return;
    const pausedAt = this.context.pauses.check(performance.now());
    if (pausedAt > this.#lastPauseAt && !this.#unconfirmed) [this.#lastPauseAt, this.#unconfirmed] = [pausedAt, true];
    this.#sendQueued();
  }

  /** Takes back what has not been sent. */
  takeUnsent(): Batch[] {
    return this.#queue.takeAll();
  }

  /** Answers what has not been sent. What is in flight still gets its reply, or its timeout. */
  goDown(reason: string): void {
    const wasUp = this.#failure === undefined;
    const failure = new RedisFailure(reason, false);
    this.#failure = failure;
    const unsent = this.#queue.takeAll();
    if (wasUp) this.owner.onDown(this);
    for (const batch of unsent) batch.reject(failure);
  }

  goUp(): void {
    this.#failure = undefined;
    this.#watchdog.reset();
  }

  /** Rejects what is pending, and disconnects for good. */
  close(reason: string): void {
    this.connection.close();
    this.#abandon(reason);
  }

  onCallError(message: string): void {
    if (cannotServe(message) && !isDenied(message)) this.goDown(message);
    else this.context.health.onCallError(message, this.connection);
  }

  onPublishError(message: string): void {
    this.context.health.onChannelError(message);
  }

  /**
   * Where every turn of the event loop is long, replies are read so late that the clock's estimate may be early by
   * more than the timeout, and no deadline could be met. The wait for a reply, and so the deadline, then start later.
   */
  get #allowanceMs(): number {
    return Math.max(0, this.#clock.doubtMs - this.context.timeoutMs / 2);
  }

  get #mayRunCalls(): boolean {
    return this.#clock.known && !this.#unconfirmed;
  }

  #hasRoom(now: number): boolean {
    // The doubt about Redis's clock is the shortest round trip so far.
    return this.#inFlight.calls === 0 || (this.#mayRunCalls && this.#inFlight.hasRoom(now, this.#clock.doubtMs));
  }

  #sendQueued(): void {
    if (this.#queue.calls === 0) return;
    if (!this.connection.isReady) {
      this.connection.open();
      return;
    }
    const { stream } = this.connection.client;
    const now = performance.now();
    // Many batches go out in one write. For a single call, corking would only add work.
    const corks = this.#queue.calls > 1;
    if (corks) stream.cork();
    while (this.#queue.calls > 0 && this.#hasRoom(now)) this.#send(this.#queue.take() as Batch, now);
    if (corks) stream.uncork();
  }

  #send(batch: Batch, now: number): void {
    const { timeoutMs, clock, channel } = this.context;
    if (this.#inFlight.calls === 0) this.#waitingSince = now + this.#allowanceMs;
    // No later than the first moment at which silence could make this node give the batch up.
    const patienceMs = this.#clock.doubtMs + FIRST_DEADLINE_MS * 2 ** batch.resends;
    const deadline = this.#mayRunCalls ? Math.min(this.#waitingSince + timeoutMs, now + patienceMs) : EXPIRED;
    // A script that is missing is sent again later, which would put its calls behind those made after them.
    if (!this.#scriptsSent.has(batch.script)) batch.withSource = true;
    let command: ScriptCommand;
    try {
      command = batch.encode(deadline === EXPIRED ? EXPIRED : this.#clock.at(deadline), clock?.(), channel);
    } catch (error) {
      batch.reject(error as Error);
      return;
    }
    this.#scriptsSent.add(batch.script);
    const sent = { batch, at: now, atTick: this.#watchdog.ticks, deadline };
    this.#inFlight.add(sent);
    const { client } = this.connection;
    // If ASKING fails, so does the script behind it.
    if (batch.asking) client.call('asking').catch(() => {});
    (client.sendCommand(command) as Promise<unknown>).then(
      (reply) => this.#onReply(sent, reply as Reply),
      (error: Error) => this.#onError(sent, error),
    );
  }

  #hear(): void {
    this.#heardAt = performance.now();
    this.#waitingSince = Math.max(this.#waitingSince, this.#heardAt + this.#allowanceMs);
  }

  /** Notes an answer from Redis. False if the batch was given up already, and its callers answered. */
  #receive(sent: Sent, redisNow?: number): boolean {
    const isAwaited = this.#inFlight.remove(sent);
    if (isAwaited && redisNow !== undefined) this.#clock.observe(redisNow, sent.at, performance.now());
    if (sent.at >= this.#lastPauseAt) this.#unconfirmed = false;
    this.#hear();
    return isAwaited;
  }

  #onReply(sent: Sent, reply: Reply): void {
    const { batch } = sent;
    if (!this.#receive(sent, redisNowOf(reply))) {
      if (reply.length === 1) batch.failure?.confirmNotRun();
      return;
    }
    if (reply.length > 1) {
      this.#watchdog.noteServed(sent.atTick);
      this.#inFlight.widenWindow(batch.calls.length);
      batch.deliver(reply, this);
    } else {
      if (sent.deadline !== EXPIRED) this.#inFlight.halveWindow();
      this.#resend(batch, 'calls keep reaching Redis after their deadline');
    }
    this.#sendAfter(sent);
  }

  #onError(sent: Sent, error: Error): void {
    if (error.name !== 'ReplyError') {
      if (this.#inFlight.some((other) => other === sent)) this.#abandon('the connection closed');
      return;
    }
    const [{ batch }, message] = [sent, errorText(error)];
    if (!this.#receive(sent)) {
      batch.failure?.confirmNotRun();
      return;
    }
    if (isScriptMissing(message)) {
      batch.withSource = true;
      this.#resend(batch, message);
    } else if (!this.owner.redirect(batch, message, this)) {
      this.onCallError(message);
      batch.reject(new RedisFailure(message, false));
    }
    this.#sendAfter(sent);
  }

  /**
   * A reply may have lain unread through a pause, so it does not show that the socket is still open. The reply to a
   * test is trusted all the same, or a process whose every turn is a pause would send nothing but tests.
   */
  #sendAfter({ deadline }: Sent): void {
    if (deadline === EXPIRED) this.#sendQueued();
    else this.flush();
  }

  #resend(batch: Batch, problem: string): void {
    if (this.#failure && !batch.isProbe) {
      batch.reject(this.#failure);
    } else if (++batch.resends > MAX_RESENDS) {
      this.context.health.onCallError(problem);
      batch.reject(new RedisFailure(problem, false));
    } else {
      this.#queue.add(batch);
    }
  }

  #onClose(wasReady: boolean): void {
    const now = performance.now();
    const afterPause = now - this.context.pauses.check(now) < AFTER_PAUSE_MS || this.#unconfirmed;
    // The next connection may lead to another machine.
    this.#clock.forget();
    this.#scriptsSent.clear();
    this.#unconfirmed = false;
    if (this.#failure || this.#inFlight.some(({ deadline }) => deadline !== EXPIRED)) {
      this.#abandon(wasReady ? 'the connection closed' : this.connection.problem);
      return;
    }
    for (const { batch } of this.#inFlight.takeAll()) this.#resend(batch, 'the connection keeps closing');
    if (wasReady) {
      this.owner.onIdleClose(this, afterPause);
      this.#sendQueued();
    } else {
      this.owner.onUnreachable(this);
    }
  }

  #onSilence(): void {
    if (this.#unconfirmed && !this.#failure && this.connection.isReady) {
      // Something on the way dropped the idle connection without a word.
      this.#waitingSince = performance.now();
      this.connection.hangUp();
    } else {
      this.#abandon(`no reply for ${this.context.timeoutMs} ms`);
    }
  }

  #onSlow(cutoff: number): void {
    const isTooOld = ({ since }: Batch): boolean => since <= cutoff;
    if (!this.#inFlight.some(({ batch }) => isTooOld(batch)) && !this.#queue.some(isTooOld)) return;
    this.#abandon(
      'Redis answers too slowly to keep up with the calls',
      this.#inFlight.takeExpired(performance.now(), isTooOld),
    );
  }

  /** Goes down, and stops waiting for replies too. */
  #abandon(reason: string, unanswered = this.#inFlight.takeAll()): void {
    this.goDown(reason);
    for (const { batch, deadline } of unanswered) {
      batch.failure = new RedisFailure(reason, deadline !== EXPIRED);
      batch.reject(batch.failure);
    }
  }
}
