// Tells a Redis that is silent or too slow from a process that is stalled, busy or paused. A plain timeout cannot: after
// a stall it fires while the reply is waiting to be read.
import { EventEmitter } from 'node:events';
import { clearInterval, performance, setImmediate, setInterval, setTimeout, totalIdleMs } from '../core/timers.js';
import type { Backlog } from './backlog.js';
import { runFakedTicks } from './connection.js';

const TICKS_PER_TIMEOUT = 8;
/** A reply is prompt if it comes within half a timeout. */
const PROMPT_TICKS = TICKS_PER_TIMEOUT / 2;
/** A call that is in flight by then has one more timeout until its deadline, which keeps the whole wait under five. */
const MAX_SLOW_TIMEOUTS = 3;
/** Older slow ticks do not count, so a node that keeps up most of the time survives a burst of any length. */
const REMEMBERED_TICKS = 2 * MAX_SLOW_TIMEOUTS * TICKS_PER_TIMEOUT;
/** If the process was idle for less than this share of a tick, it is the process that cannot keep up. */
const SATURATED_IDLE_SHARE = 0.1;
/** The backlog goes up and down by about one batch without meaning anything. */
const BACKLOG_NOISE = 64;

interface WatchdogEvents {
  /** The node has given no sign of life for `timeoutMs`. */
  silent: [];
  /** It answers, but too slowly. Calls that have been waiting since `cutoff` or before have waited too long. */
  slow: [cutoff: number];
}

/**
 * Bounds the wait for one node, with one timer for all calls.
 *
 * Only slow ticks count toward a call's age. A tick is slow if the backlog has lately grown while this process had time
 * to spare. It is also slow if the node has not replied promptly, unless it served something to a saturated process.
 * So a burst is not held against the node, but a call rate that it cannot keep up with is. A stall of this process is
 * one tick, however long it lasts.
 */
export class Watchdog extends EventEmitter<WatchdogEvents> {
  /** Silence is counted from here, on `performance.now()`. */
  waitingSince = 0;

  readonly #tickMs: number;
  #ticks = 0;
  #running = false;
  #lastTickAt = 0;
  /** The event loop's total idle time at the last tick. */
  #idleMs = 0;
  /** The wait that has been extended for a stall, and until when. */
  #extended: { since: number; until: number } | undefined;

  /** The last ticks in which the node served a batch, and served one promptly. */
  #servedTick = -Infinity;
  #promptTick = -Infinity;
  /** The most calls that have been pending lately. */
  #peakBacklog = 0;
  /** When the backlog last grew while this process had time to spare. */
  #fellBehindAt = -Infinity;
  /** Oldest first. */
  #slowTicks: { tick: number; startedAt: number; ms: number }[] = [];

  constructor(
    private readonly timeoutMs: number,
    private readonly backlog: Backlog,
  ) {
    super();
    this.#tickMs = timeoutMs / TICKS_PER_TIMEOUT;
  }

  /** A clock that almost stops while this process is stalled. */
  get ticks(): number {
    return this.#ticks;
  }

  /** It ticks until the backlog is empty. */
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

  forgetSlowTime(): void {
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
    const isSaturated = idleMs - this.#idleMs < SATURATED_IDLE_SHARE * (now - startedAt);
    const hasKeptUp = this.#hasKeptUp(now, isSaturated);
    this.#running = false;
    this.#lastTickAt = now;
    this.#idleMs = idleMs;
    this.#ticks++;
    if (this.backlog.calls === 0) return;

    const silentAt = this.#silentAt(now, now - dueAt);
    this.#schedule(now < silentAt ? Math.min(silentAt - now, this.#tickMs) : this.#tickMs);
    if (now >= silentAt) this.emit('silent');
    if (!hasKeptUp) this.#countSlowTick(startedAt, now);
  }

  /** When the present wait becomes silence. `lateMs` is how late this tick is. */
  #silentAt(now: number, lateMs: number): number {
    const since = this.waitingSince;
    if (this.#extended?.since === since) return this.#extended.until;
    if (now < since + this.timeoutMs || lateMs <= this.timeoutMs / 4) return since + this.timeoutMs;
    // This process was stalled, perhaps before its write left, so Redis has not had its chance yet.
    this.#extended = { since, until: now + this.timeoutMs / 2 };
    return this.#extended.until;
  }

  #hasKeptUp(now: number, isSaturated: boolean): boolean {
    const { calls } = this.backlog;
    const hasGrown = calls > this.#peakBacklog + BACKLOG_NOISE;
    // The peak follows a backlog down, or an earlier burst would hide all later growth.
    this.#peakBacklog = hasGrown ? calls : Math.min(this.#peakBacklog, 2 * calls);
    if (hasGrown && !isSaturated) this.#fellBehindAt = now;
    if (now - this.#fellBehindAt < this.timeoutMs) return false;
    return this.#ticks - this.#promptTick < PROMPT_TICKS || (isSaturated && this.#servedTick === this.#ticks);
  }

  /** Emits `slow` if the latest slow ticks add up to a call's longest wait. */
  #countSlowTick(startedAt: number, now: number): void {
    this.#slowTicks = this.#slowTicks.filter(({ tick }) => this.#ticks - tick < REMEMBERED_TICKS);
    this.#slowTicks.push({ tick: this.#ticks, startedAt, ms: Math.min(now - startedAt, 2 * this.#tickMs) });
    let slowMs = 0;
    for (const slowTick of this.#slowTicks.toReversed()) {
      slowMs += slowTick.ms;
      if (slowMs < MAX_SLOW_TIMEOUTS * this.timeoutMs) continue;
      this.emit('slow', slowTick.startedAt);
      return;
    }
  }
}

const PAUSE_CHECK_MS = 250;
/** Just under the shortest idle timeout that Redis can have. */
const PAUSE_MS = 750;

/** Notices that this process was frozen, as on a function host. Its idle connections may have been closed meanwhile. */
export class Pauses {
  #aliveAt = performance.now();
  #lastEndedAt = -Infinity;
  readonly #timer = setInterval(() => {
    this.check(performance.now());
    // An application's test may install fake timers at any moment.
    runFakedTicks();
  }, PAUSE_CHECK_MS).unref();

  /** Returns when the last pause ended. A call may come before the first timer after a pause, so callers check too. */
  check(now: number): number {
    if (now - this.#aliveAt > PAUSE_MS) this.#lastEndedAt = now;
    this.#aliveAt = now;
    return this.#lastEndedAt;
  }

  stop(): void {
    clearInterval(this.#timer);
  }
}
