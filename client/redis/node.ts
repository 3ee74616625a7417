// The traffic to one Redis server: sending batches with a deadline, reading their replies, deciding that the server is
// down, and probing it until it is back. A batch is sent again only if it cannot have run.
import { clearTimeout, performance, setTimeout } from '../core/timers.js';
import { Backlog, EXPIRED, type SentBatch } from './backlog.js';
import { Batch, type Reply, redisNowOf } from './batch.js';
import { RedisFailure, type Script } from './call.js';
import { type Connection, reconnectDelayMs } from './connection.js';
import { cannotServe, errorText, isDenied, isReplica, isScriptMissing } from './errors.js';
import type { Health } from './health.js';
import type { Keys } from './keys.js';
import { RedisClock } from './redis-clock.js';
import type { ScriptCommand } from './script-command.js';
import { scripts } from './scripts.generated.js';
import type { Subscriber } from './subscriber.js';
import { type Pauses, Watchdog } from './watchdog.js';

const MAX_RESENDS = 50;
/** Recovery waits for the deadlines of lost calls, so a first try gets a near one however long the timeout is. */
const FIRST_DEADLINE_MS = 500;
/** A connection that closes this soon after a pause of the process was most likely closed during it, for being idle. */
const AFTER_PAUSE_MS = 1000;
const PROBE_INTERVAL_MS = 100;
/** While the node is down, a connection that is silent for this long and two timeouts more is replaced. */
const HANG_UP_MS = 1000;

/** What all the nodes of one client share. */
export interface NodeContext {
  readonly timeoutMs: number;
  readonly keys: Keys;
  readonly channel: string;
  /** The injected clock, if there is one. */
  readonly clock: (() => number) | undefined;
  readonly health: Health;
  readonly pauses: Pauses;
  readonly subscriber: Subscriber;
}

/** What a single primary (single.ts) and a Cluster (cluster.ts) decide differently. */
export interface NodeOwner {
  /** Takes over a batch that ran nothing and may succeed elsewhere or later. False for any other error. */
  redirect(batch: Batch, error: string, from: RedisNode): boolean;
  /** A hash tag that the node serves, if it serves any. */
  probeTag(node: RedisNode): number | undefined;
  /** The connection closed, and no call was lost with it. Unless the node goes down, the next call opens it again. */
  onIdleClose(afterPause: boolean): void;
  /** The connection could not be opened. */
  onUnreachable(node: RedisNode): void;
}

export class RedisNode {
  #failure: RedisFailure | undefined;
  readonly #backlog: Backlog;
  readonly #watchdog: Watchdog;
  readonly #clock = new RedisClock();
  /** The scripts whose source has gone over the present connection. */
  readonly #scriptsSent = new Set<Script>();
  /** The server's last sign of life, on `performance.now()`. */
  #heardAt = performance.now();
  #lastPauseAt = -Infinity;
  /** The socket may have died while the process was paused. No call runs on it until it has answered since. */
  #mayBeDead = false;

  /** `name` tells the masters of a Cluster apart in the reason for an outage. */
  constructor(
    readonly connection: Connection,
    private readonly context: NodeContext,
    private readonly owner: NodeOwner,
    readonly name?: string,
  ) {
    this.#backlog = new Backlog(context.timeoutMs);
    this.#watchdog = new Watchdog(context.timeoutMs, this.#backlog);
    this.#watchdog.on('silent', () => this.#onSilent());
    this.#watchdog.on('slow', (cutoff) => this.#onSlow(cutoff));
    connection.on('connect', () => this.#hear());
    connection.on('ready', () => this.#onReady());
    connection.on('close', (wasReady) => this.#onClose(wasReady));
    connection.on('problem', (message) => context.health.reportConnectError(message));
    connection.open();
  }

  /** Set while the node is down: the answer to every new call. */
  get failure(): RedisFailure | undefined {
    return this.#failure;
  }

  /** Calls not yet answered. */
  get pending(): number {
    return this.#backlog.calls;
  }

  /** It is up, and has calls to answer. */
  get isBusy(): boolean {
    return this.pending > 0 && !this.#failure;
  }

  /** Rejects what is pending, and disconnects for good. */
  close(reason: string): void {
    this.connection.close();
    this.#giveUp(reason, this.#backlog.takeSent());
  }

  // Sending

  /** Queues a batch for the next `flush`. Only a probe may be given to a node that is down. */
  enqueue(batch: Batch): void {
    if (this.pending === 0) this.#watchdog.waitingSince = performance.now();
    this.#backlog.enqueue(batch);
    this.#watchdog.start();
  }

  /** Takes back what has not been sent. */
  takeUnsent(): Batch[] {
    return this.#backlog.takeUnsent();
  }

  /** Sends what is queued, as far as there is room. */
  flush(): void {
    if (this.#backlog.unsentCalls === 0) return;
    const pausedAt = this.context.pauses.check(performance.now());
    if (pausedAt > this.#lastPauseAt && !this.#mayBeDead) {
      this.#lastPauseAt = pausedAt;
      this.#mayBeDead = true;
    }
    this.#sendQueued();
  }

  #sendQueued(): void {
    const backlog = this.#backlog;
    if (backlog.unsentCalls === 0) return;
    if (!this.connection.isReady) {
      this.connection.open();
      return;
    }
    const { stream } = this.connection.client;
    const now = performance.now();
    // Many batches go out in one write. For a single call, corking would only add work.
    const corks = backlog.unsentCalls > 1;
    if (corks) stream.cork();
    while (backlog.unsentCalls > 0 && this.#hasRoom(now)) this.#send(backlog.takeNext(), now);
    if (corks) stream.uncork();
  }

  /** While this is false, one batch at a time is sent with a deadline that has passed, only to get a reply. */
  get #mayRunCalls(): boolean {
    return this.#clock.known && !this.#mayBeDead;
  }

  #hasRoom(now: number): boolean {
    // The doubt about Redis's clock is the shortest round trip so far.
    return this.#backlog.sentCalls === 0 || (this.#mayRunCalls && this.#backlog.hasRoom(now, this.#clock.doubtMs));
  }

  #send(batch: Batch, now: number): void {
    const { clock, channel } = this.context;
    if (this.#backlog.sentCalls === 0) this.#watchdog.waitingSince = now + this.#allowanceMs;
    const deadline = this.#mayRunCalls ? this.#deadlineOf(batch, now) : EXPIRED;
    // If Redis lacked the script, the batch would be sent again, behind calls that were made after it.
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
    this.#backlog.addSent(sent);
    const { client } = this.connection;
    // If ASKING fails, so does the script behind it.
    if (batch.asking) client.call('asking').catch(() => {});
    (client.sendCommand(command) as Promise<unknown>).then(
      (reply) => this.#onReply(sent, reply as Reply),
      (error: Error) => this.#onError(sent, error),
    );
  }

  /** No later than the first moment at which silence could make this node give the batch up. */
  #deadlineOf(batch: Batch, now: number): number {
    const patienceMs = this.#clock.doubtMs + FIRST_DEADLINE_MS * 2 ** batch.resends;
    return Math.min(this.#watchdog.waitingSince + this.context.timeoutMs, now + patienceMs);
  }

  /**
   * If every turn of the event loop is long, replies are read late. The estimate of Redis's clock may then be early by
   * more than the timeout, and no deadline could be met. So the wait for a reply starts this much later.
   */
  get #allowanceMs(): number {
    return Math.max(0, this.#clock.doubtMs - this.context.timeoutMs / 2);
  }

  // Replies

  #onReply(sent: SentBatch, reply: Reply): void {
    const { batch } = sent;
    const hasRun = reply.length > 1;
    if (!this.#receive(sent, redisNowOf(reply))) {
      if (!hasRun) batch.failure?.confirmNotRun();
      return;
    }
    if (hasRun) {
      this.#watchdog.noteServed(sent.atTick);
      this.#backlog.widenWindow(batch.calls.length);
      batch.deliver(reply, this);
    } else {
      if (sent.deadline !== EXPIRED) this.#backlog.halveWindow();
      // Redis has the script now. A connection's first probe comes this way, and so finds out whether EVALSHA works.
      batch.withSource = false;
      this.#resend(batch, 'calls keep reaching Redis after their deadline');
    }
    this.#sendAfter(sent);
  }

  #onError(sent: SentBatch, error: Error): void {
    if (error.name !== 'ReplyError') {
      if (this.#backlog.isAwaited(sent)) this.#giveUp('the connection closed', this.#backlog.takeSent());
      return;
    }
    const { batch } = sent;
    if (!this.#receive(sent)) {
      batch.failure?.confirmNotRun();
      return;
    }
    const message = errorText(error);
    if (isScriptMissing(message)) {
      batch.withSource = true;
      this.#resend(batch, message);
    } else if (!this.owner.redirect(batch, message, this)) {
      this.onCallError(message);
      batch.reject(new RedisFailure(message, false));
    }
    this.#sendAfter(sent);
  }

  /** Redis has failed a batch, or one call of it. */
  onCallError(message: string): void {
    if (cannotServe(message) && !isDenied(message)) this.goDown(message);
    else this.context.health.reportCallError(message, this.connection);
  }

  onPublishError(message: string): void {
    this.context.health.reportChannelError(message);
  }

  /** Notes an answer from Redis. False if the batch was given up already, and its callers answered. */
  #receive(sent: SentBatch, redisNow?: number): boolean {
    const wasAwaited = this.#backlog.removeSent(sent);
    if (wasAwaited && redisNow !== undefined) this.#clock.observe(redisNow, sent.at, performance.now());
    if (sent.at >= this.#lastPauseAt) this.#mayBeDead = false;
    this.#hear();
    return wasAwaited;
  }

  #hear(): void {
    this.#heardAt = performance.now();
    // It must not go back while a batch is in flight, whose deadline depends on it.
    this.#watchdog.waitingSince = Math.max(this.#watchdog.waitingSince, this.#heardAt + this.#allowanceMs);
  }

  /**
   * A reply may have lain unread through a pause, so `flush` looks for one first. That is skipped after a batch that
   * was sent only to get a reply. Otherwise a process whose every turn is a pause would never run a call.
   */
  #sendAfter({ deadline }: SentBatch): void {
    if (deadline === EXPIRED) this.#sendQueued();
    else this.flush();
  }

  #resend(batch: Batch, problem: string): void {
    if (this.#failure && !batch.isProbe) {
      batch.reject(this.#failure);
    } else if (++batch.resends > MAX_RESENDS) {
      this.context.health.reportCallError(problem);
      batch.reject(new RedisFailure(problem, false));
    } else {
      this.#backlog.enqueue(batch);
    }
  }

  // Going down

  /** Rejects what has not been sent, and starts to probe. What is in flight still gets its reply, or its timeout. */
  goDown(reason: string): void {
    const wasUp = this.#failure === undefined;
    const failure = new RedisFailure(reason, false);
    this.#failure = failure;
    const unsent = this.#backlog.takeUnsent();
    if (wasUp && !this.connection.isClosed) {
      void this.#probeUntilUp();
      this.context.health.markDown(this);
    }
    for (const batch of unsent) batch.reject(failure);
  }

  /** Goes down, and rejects batches that were sent and will no longer be waited for. */
  #giveUp(reason: string, unanswered: readonly SentBatch[]): void {
    this.goDown(reason);
    for (const { batch, deadline } of unanswered) {
      batch.failure = new RedisFailure(reason, deadline !== EXPIRED);
      batch.reject(batch.failure);
    }
  }

  #onClose(wasReady: boolean): void {
    const now = performance.now();
    const afterPause = now - this.context.pauses.check(now) < AFTER_PAUSE_MS || this.#mayBeDead;
    // The next connection may lead to another machine.
    this.#clock.forget();
    this.#scriptsSent.clear();
    this.#mayBeDead = false;

    const unanswered = this.#backlog.takeSent();
    if (this.#failure || unanswered.some(({ deadline }) => deadline !== EXPIRED)) {
      this.#giveUp(wasReady ? 'the connection closed' : this.connection.problem, unanswered);
      return;
    }
    for (const { batch } of unanswered) this.#resend(batch, 'the connection keeps closing');
    if (wasReady) {
      this.owner.onIdleClose(afterPause);
      this.#sendQueued();
    } else {
      this.owner.onUnreachable(this);
    }
  }

  #onSilent(): void {
    if (this.#mayBeDead && !this.#failure && this.connection.isReady) {
      // Something on the way dropped the idle connection during the pause, and told neither end.
      this.#watchdog.waitingSince = performance.now();
      this.connection.hangUp();
    } else {
      this.#giveUp(`no reply for ${this.context.timeoutMs} ms`, this.#backlog.takeSent());
    }
  }

  #onSlow(cutoff: number): void {
    if (!this.#backlog.hasWaitedSince(cutoff)) return;
    const tooOld = this.#backlog.takeExpired(performance.now(), cutoff);
    this.#giveUp('Redis answers too slowly to keep up with the calls', tooOld);
  }

  // Coming back

  #onReady(): void {
    this.#hear();
    this.context.subscriber.open();
    this.context.health.checkDurability(this.connection);
    this.flush();
  }

  /** Reconnects, and brings the node up once it takes a write. It stops if the node is closed. */
  async #probeUntilUp(): Promise<void> {
    const { connection } = this;
    const { timeoutMs, health } = this.context;
    // Adds up the waits asked for, not the time they took, so that a slow event loop can still open a connection.
    let fruitlessMs = 0;
    // Lets `goDown` and its caller finish answering their calls first.
    await null;
    for (let attempt = 1; !connection.isClosed; attempt++) {
      const heardAt = this.#heardAt;
      let waitMs = reconnectDelayMs(attempt);
      let isDemoted = false;
      connection.open();
      if (connection.isReady) {
        const problem = await this.#probe();
        // A release must not run before the acquire that it undoes, which may still be on its way on an old connection.
        waitMs = problem ? PROBE_INTERVAL_MS : this.#backlog.lostUntil - performance.now();
        if (waitMs <= 0 && !connection.isClosed) {
          this.#failure = undefined;
          this.#watchdog.forgetSlowTime();
          health.markUp(this);
          return;
        }
        isDemoted = problem !== undefined && isReplica(problem.message);
        if (this.#heardAt === heardAt) fruitlessMs += timeoutMs;
      }

      await waitUnlessReady(connection, waitMs);
      // A black-holed socket looks open for minutes, and one to a demoted primary for ever.
      fruitlessMs = this.#heardAt === heardAt || isDemoted ? fruitlessMs + waitMs : 0;
      if (fruitlessMs > HANG_UP_MS + (isDemoted ? 0 : 2 * timeoutMs)) {
        fruitlessMs = 0;
        connection.hangUp();
      }
    }
  }

  /** Tries a write. Resolves to what is wrong, if anything is. */
  #probe(): Promise<Error | undefined> {
    const tag = this.owner.probeTag(this);
    const keys = tag === undefined ? [] : [this.context.keys.probe(tag)];
    const script = scripts.fleetProbe;
    return new Promise((resolve) => {
      const batch = new Batch(script, 0, true);
      batch.add({ script, keys, spec: '0', encode: () => 0, resolve: () => resolve(undefined), reject: resolve });
      this.enqueue(batch);
      this.flush();
    });
  }
}

/** Waits for `ms`, or until the connection opens or is closed for good. */
function waitUnlessReady(connection: Connection, ms: number): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      clearTimeout(timer);
      connection.off('ready', done).off('end', done);
      resolve();
    };
    const timer = setTimeout(done, connection.isClosed ? 0 : Math.ceil(ms));
    connection.on('ready', done).on('end', done);
  });
}
