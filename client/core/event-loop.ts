// An answer from memory needs no turn of the event loop. A loop that awaits such answers would hold up every timer and
// socket of the process, the connection to Redis included. So answers wait for the next turn after a few milliseconds.
import { performance, setImmediate } from './timers.js';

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
