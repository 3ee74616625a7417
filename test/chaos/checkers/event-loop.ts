import type { Checker } from '../checker.js';
import { callsTo } from '../history.js';

/** Answers give way after 5 ms, and two such runs can fall between two turns as a workload counts them. */
const MAX_HELD_MS = 20;

/** The event loop keeps turning under a tight loop of calls. */
export default (function* (history) {
  for (const call of callsTo(history, 'spin')) {
    const heldMs = call.result?.longestMs;
    if (heldMs > MAX_HELD_MS)
      yield { message: `${call.policy} held the event loop for ${Math.round(heldMs)} ms`, calls: [call] };
  }
} satisfies Checker);
