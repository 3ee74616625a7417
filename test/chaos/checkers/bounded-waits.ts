import type { Checker } from '../checker.js';
import { type Call, clientOf, type History, runningMs, slotOf } from '../history.js';
import { overlapMs, overlaps, TIMEOUT_MS } from '../time.js';

const BOUND_MS = 5 * TIMEOUT_MS;
const FIRST_CONNECTION_MS = 2000;
const MOVING_SLOT_MS = 2000;
/** For timers that fire late by too little to be recorded as stalls. */
const SLACK_MS = 100;

/** However Redis misbehaves, a call is answered within 5 times `timeoutMs`, apart from the documented exceptions. */
export default (function* (history) {
  for (const call of history.calls) {
    const client = clientOf(history, call);
    if (call.end === Infinity) {
      const wasAwaited = client.fate === 'closed' || client.fate === 'hung';
      if (wasAwaited) yield { message: `${call.op} was never answered`, calls: [call] };
      continue;
    }
    const tookMs = call.end - call.start;
    if (tookMs <= BOUND_MS) continue;
    const allowedMs = BOUND_MS + SLACK_MS + excusedMs(history, call);
    if (tookMs <= allowedMs) continue;
    yield { message: `${call.op} took ${Math.round(tookMs)} ms, of ${Math.round(allowedMs)} allowed`, calls: [call] };
  }
} satisfies Checker);

function excusedMs(history: History, call: Call) {
  const client = clientOf(history, call);
  const slot = slotOf(call);
  const moving = history.faults.some((fault) => fault.detail.slots?.includes(slot) && overlaps(fault, call));
  // A client that is paused as it starts has not used up its time for the first connection.
  const connecting = runningMs(client.stalls, { start: client.start, end: call.start }) < FIRST_CONNECTION_MS;
  const stalls = client.stalls.reduce((sum, stall) => sum + overlapMs(stall, call), 0);
  // After a stall, a client gives Redis up to one more timeout, since its request may only just have left.
  const stalledMs = stalls + Math.min(stalls, TIMEOUT_MS);
  return (call.waitMs ?? 0) + stalledMs + (moving ? MOVING_SLOT_MS : 0) + (connecting ? FIRST_CONNECTION_MS : 0);
}
