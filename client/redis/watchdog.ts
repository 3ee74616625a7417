import { performance, setImmediate, setTimeout, totalIdleMs } from '../core/timers.js';

const TICKS_PER_TIMEOUT = 8;
/** A reply is prompt if it comes within half a timeout. */
const PROMPT_TICKS = TICKS_PER_TIMEOUT / 2;
/** A call that is in flight by then has one more timeout until its deadline, which keeps the whole wait under five. */
const MAX_SLOW_TIMEOUTS = 3;
/** Older slow ticks do not count, so a node that keeps up most of the time survives a burst of any length. */
const REMEMBERED_TICKS = 2 * MAX_SLOW_TIMEOUTS * TICKS_PER_TIMEOUT;
/** With less of a tick idle than this, it is this process that cannot keep up. */
const SATURATED_IDLE_SHARE = 0.1;
/** The calls pending go up and down by about one batch without meaning anything. */
const BACKLOG_NOISE = 64;

interface Watched {
  /** Calls not yet answered. */
  pending(): number;
  /** When the wait for the next sign of life began. */
  waitingSince(): number;
  onSilence(): void;
  /** Calls that have been waiting since `cutoff` or before have waited too long. */
  onSlow(cutoff: number): void;
}

/**
 * Bounds the wait for one node, with one timer for all calls. It notices a node that is silent for `timeoutMs`, and one
 * that answers, but too slowly for the calls it is given.
 *
 * Only slow ticks count toward a call's age. A tick is slow if the backlog has lately grown while this process had time
 * to spare. Otherwise it is not slow while the node replies promptly, or serves anything to a process that is saturated.
 * So a burst is not held against the node, but a call rate that it cannot keep up with is. A stall of this process is
 * one tick, however long it lasts.
 */
export class Watchdog {
  #ticks = 0;
  readonly #tickMs: number;
  #running = false;
  #lastTickAt = 0;
  /** The event loop's total idle time at the last tick. */
  #idleMs = 0;
  /** The last ticks in which the node served a batch, and served one promptly. */
  #servedTick = -Infinity;
  #promptTick = -Infinity;
  /** When the backlog last grew while this process had time to spare. */
  #fellBehindAt = -Infinity;
  /** The most calls that have been pending lately. */
  #peakBacklog = 0;
  /** Oldest first. */
  #slowTicks: { tick: number; startedAt: number; ms: number }[] = [];
  /** The wait that has been extended for a stall, and until when. */
  #extended: { since: number; until: number } | undefined;

  constructor(
    private readonly timeoutMs: number,
    private readonly watched: Watched,
  ) {
    this.#tickMs = timeoutMs / TICKS_PER_TIMEOUT;
  }

  /** A clock that all but stops while this process is stalled. */
  get ticks(): number {
    return this.#ticks;
  }

  start(): void {
    if (this.#running) return;
    this.#lastTickAt = performance.now();
    this.#idleMs = totalIdleMs();
    this.#schedule(this.#tickMs);
  }

  noteServed(sentAtTick: number): void {
    this.#servedTick = this.#ticks;
    if (this.#ticks - sentAtTick < PROMPT_TICKS) this.#promptTick = this.#ticks;
  }

  /** The slow time so far no longer counts. */
  reset(): void {
    this.#slowTicks = [];
  }

  #schedule(delayMs: number): void {
    this.#running = true;
    const dueAt = performance.now() + delayMs;
    // Timers run before sockets are read. Judging from an immediate lets replies that have arrived count.
    setTimeout(() => setImmediate(() => this.#tick(dueAt)), Math.ceil(delayMs)).unref();
  }

  #tick(dueAt: number): void {
    const now = performance.now();
    const startedAt = this.#lastTickAt;
    const idleMs = totalIdleMs();
    const saturated = idleMs - this.#idleMs < SATURATED_IDLE_SHARE * (now - startedAt);
    const pending = this.watched.pending();
    const keptUp = this.#keptUp(pending, saturated, now);
    [this.#running, this.#lastTickAt, this.#idleMs] = [false, now, idleMs];
    this.#ticks++;
    if (pending === 0) return;

    const silentAt = this.#silentAt(this.watched.waitingSince(), now, now - dueAt);
    this.#schedule(now < silentAt ? Math.min(silentAt - now, this.#tickMs) : this.#tickMs);
    if (now >= silentAt) this.watched.onSilence();
    const cutoff = keptUp ? undefined : this.#countSlow(startedAt, now);
    if (cutoff !== undefined) this.watched.onSlow(cutoff);
  }

  #keptUp(backlog: number, saturated: boolean, now: number): boolean {
    const hasGrown = backlog > this.#peakBacklog + BACKLOG_NOISE;
    // The peak follows a backlog down, or an earlier burst would hide all later growth.
    this.#peakBacklog = hasGrown ? backlog : Math.min(this.#peakBacklog, 2 * backlog);
    if (hasGrown && !saturated) this.#fellBehindAt = now;
    if (now - this.#fellBehindAt < this.timeoutMs) return false;
    return this.#ticks - this.#promptTick < PROMPT_TICKS || (saturated && this.#servedTick === this.#ticks);
  }

  #silentAt(since: number, now: number, lateMs: number): number {
    if (this.#extended?.since === since) return this.#extended.until;
    if (now < since + this.timeoutMs || lateMs <= this.timeoutMs / 4) return since + this.timeoutMs;
    // This process was stalled, perhaps before its write left: Redis has not had its chance yet.
    this.#extended = { since, until: now + this.timeoutMs / 2 };
    return this.#extended.until;
  }

  /** Returns when the latest slow ticks began, if they add up to a call's longest wait. */
  #countSlow(startedAt: number, now: number): number | undefined {
    const slowTicks = this.#slowTicks.filter(({ tick }) => this.#ticks - tick < REMEMBERED_TICKS);
    slowTicks.push({ tick: this.#ticks, startedAt, ms: Math.min(now - startedAt, 2 * this.#tickMs) });
    this.#slowTicks = slowTicks;
    let leftMs = MAX_SLOW_TIMEOUTS * this.timeoutMs;
    return slowTicks.findLast(({ ms }) => {
      leftMs -= ms;
      return leftMs <= 0;
    })?.startedAt;
  }
}
