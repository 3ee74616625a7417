// The client's own clock, timers and background work, kept apart from the application's.
//
// An application's tests may fake the global timers and `node:timers`, before or after this module loads. Redis's time
// runs on regardless, so batches, deadlines and leases must keep to real time.
import { AsyncResource } from 'node:async_hooks';
import { Socket } from 'node:net';
import { performance as nodePerformance } from 'node:perf_hooks';
import nodeTimers from 'node:timers';
import { scheduler } from 'node:timers/promises';
import { sharedByCopies } from './copies.js';

/** sinon and spies put a `now` of their own on Node's object. The real one stays on its prototype, except in Bun. */
export const performance: Pick<typeof nodePerformance, 'now' | 'timeOrigin'> = {
  now: (Object.getPrototypeOf(nodePerformance).now ?? nodePerformance.now).bind(nodePerformance),
  get timeOrigin() {
    return nodePerformance.timeOrigin;
  },
};

const { nodeTiming } = nodePerformance;

/** The event loop's total idle time. Bun and Deno do not measure it, so there it is the time not spent on a CPU. */
export function totalIdleMs(): number {
  if (!process.versions.bun && !process.versions.deno) return nodeTiming.idleTime;
  const { user, system } = process.cpuUsage();
  return performance.now() - (user + system) / 1000;
}

interface RealTimers {
  setTimeout(callback: () => void, ms: number): NodeJS.Timeout;
  setInterval(callback: () => void, ms: number): NodeJS.Timeout;
  setImmediate(callback: () => void): void;
  clearTimeout(timer: NodeJS.Timeout | undefined): void;
  clearInterval(timer: NodeJS.Timeout | undefined): void;
}

/** Fakes imitate the methods of Node's timers, but not their fields. Bun's immediates have only the last of these. */
const isReal = (timer: unknown): boolean =>
  ['_onTimeout', '_onImmediate', '_destroyed'].some((field) => field in Object(timer));

function isFaked(): boolean {
  const nothing = (): void => {};
  const timeout = nodeTimers.setTimeout(nothing, 1);
  const interval = nodeTimers.setInterval(nothing, 1);
  const immediate = nodeTimers.setImmediate(nothing);
  nodeTimers.clearTimeout(timeout);
  nodeTimers.clearInterval(interval);
  nodeTimers.clearImmediate(immediate);
  return ![timeout, interval, immediate].every(isReal);
}

/** Node makes a socket's idle timer without `setTimeout`, so it is real whatever has been faked. */
function socketTimer(callback: () => void, ms: number): NodeJS.Timeout {
  const socket = new Socket().setTimeout(Math.max(1, ms)).on('timeout', callback);
  const fields = Object.getOwnPropertySymbols(socket).map((field) => Reflect.get(socket, field));
  return fields.find(isReal).ref();
}

/** Used when the timers were faked before this module loaded, so that Node's own functions are out of reach. */
const socketTimers: RealTimers = {
  setTimeout: socketTimer,
  setInterval(callback, ms) {
    const timer = socketTimer(() => {
      timer.refresh();
      callback();
    }, ms);
    return timer;
  },
  setImmediate: (callback) => void scheduler.yield().then(callback),
  clearTimeout: (timer) => timer?.close(),
  clearInterval: (timer) => timer?.close(),
};

const real: RealTimers = isFaked() ? socketTimers : nodeTimers;
export const { setTimeout, setInterval, setImmediate, clearTimeout, clearInterval } = real;

/** Waits in real time. With `ref: false`, the wait does not keep the process alive. */
export function delay(ms: number, { ref = true } = {}): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    if (!ref) timer.unref();
  });
}

/** What times a policy's waits, such as `maxWaitMs`. */
export interface Timers extends Pick<RealTimers, 'setTimeout' | 'clearTimeout'> {
  now(): number;
}

export const realTimers: Timers = { now: () => performance.now(), setTimeout, clearTimeout };

/** The application's timers, fake or not. They suit a client that has no Redis to keep time with. */
export function applicationTimers(): Timers {
  let aheadMs = 0;
  const now = (): number => globalThis.performance.now() + aheadMs;
  return {
    now,
    setTimeout(callback, ms) {
      const dueAt = now() + ms;
      const timer = globalThis.setTimeout(() => {
        // Some fakes, such as node:test's, fire timers without moving `performance.now()`.
        if (!isReal(timer)) aheadMs += Math.max(0, dueAt - now());
        callback();
      }, ms);
      return timer;
    },
    clearTimeout: (timer) => globalThis.clearTimeout(timer),
  };
}

// Giving way to the event loop
//
// An answer from memory needs no turn of the event loop. A loop that awaits such answers would hold up every timer and
// socket of the process, the connection to Redis included. So answers wait for the next turn after a few milliseconds.

/** A patch or a refund needs a few turns of the event loop, and must be done within 250 ms. */
const MAX_TURN_MS = 5;

/** When this turn's first answer was given. */
let firstAnswerMs = 0;
let turnEnded: Promise<void> | undefined;

/**
 * Call it for each answer from memory. If it returns a promise, wait for that before giving the answer.
 * `nowMs` is `performance.now()`, for a caller that has just read it.
 */
export function yieldIfDue(nowMs: number = performance.now()): Promise<void> | undefined {
  if (turnEnded) return nowMs - firstAnswerMs >= MAX_TURN_MS ? turnEnded : undefined;
  firstAnswerMs = nowMs;
  turnEnded = new Promise((resolve) => {
    setImmediate(() => {
      turnEnded = undefined;
      resolve();
    });
  });
  return undefined;
}

// Work that belongs to no request

/** Made as the package loads. A client may be created, and its sockets and timers started, inside some request. */
const outside = sharedByCopies('outside', () => ({ scope: new AsyncResource('switchgear') }));

/** Runs `work` outside the `AsyncLocalStorage` context of whichever request happened to set it off. */
export function detached<T>(work: () => T): T {
  return outside.scope.runInAsyncScope(work);
}

/** For when the package itself was loaded inside a request. `leave` runs its argument outside one storage's context. */
export function detachFrom(leave: (work: () => AsyncResource) => AsyncResource): void {
  outside.scope = detached(() => leave(() => new AsyncResource('switchgear')));
}
