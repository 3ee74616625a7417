import calculateSlot from 'cluster-key-slot';
import type { Checker } from '../checker.js';
import { type Call, isDegraded, slotOf } from '../history.js';
import { overlaps, RECOVERY_MS, widen } from '../time.js';

/**
 * A call is answered without Redis only while Redis is in trouble, or soon after. So clients recover by themselves,
 * and flushed scripts, paused clients and other slots' moves are no outage.
 */
export default (function* ({ calls, faults, lags }) {
  const troubles = [...faults.filter(({ disrupts }) => disrupts), ...lags];
  const excuses = troubles.map((trouble) => widen(trouble, { after: RECOVERY_MS }));
  const isMoving = (call: Call) => {
    const slot = slotOf(call);
    // An operator's change also writes the fleet's own keys.
    const slots = ['block', 'unblock'].includes(call.op) ? [slot, calculateSlot('fleet')] : [slot];
    return faults.some((fault) => overlaps(fault, call) && slots.some((used) => fault.detail.slots?.includes(used)));
  };
  for (const call of calls.filter(isDegraded)) {
    if (excuses.some((excuse) => overlaps(excuse, call)) || isMoving(call)) continue;
    yield { message: `${call.op} was answered without Redis, which was healthy`, calls: [call] };
  }
} satisfies Checker);
