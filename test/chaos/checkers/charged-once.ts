import type { Checker } from '../checker.js';
import {
  bySubject,
  type Call,
  callsTo,
  clientOf,
  type History,
  mayBeLost,
  runningMs,
  slotOf,
  spanOf,
} from '../history.js';
import { overlaps, type Span, TIMEOUT_MS } from '../time.js';

/** How long Redis must answer a client's takes before all that the client owed has surely been charged. */
const PAYING_MS = 500;
/** A client may hang up on a server that is silent for this long. */
const HANG_UP_MS = 1000;
/** The shortest stall that a client may take for a pause of its process. */
const PAUSE_MS = 500;

/** No take is charged twice. Each that was admitted, by Redis or in an outage, is charged, but for `mayGoUncharged`. */
export default (function* (history) {
  const takes = callsTo(history, 'charge');
  for (const { name, calls, reading } of bySubject(history, takes)) {
    if (!reading) continue;
    for (const call of calls) {
      const times = Math.floor(reading.used / call.input.cost) % call.input.base;
      // A refusal without Redis may follow a request whose reply was lost.
      const isSureRefusal = call.result?.allowed === false && (call.result.atOnce || !call.result.degraded);
      const isMissing = times === 0 && call.result?.allowed && !mayGoUncharged(history, call, takes);
      if (isMissing || times > (isSureRefusal ? 0 : 1)) {
        yield { message: `${name}: a take was charged ${times} times`, calls: [call] };
      }
    }
    const asked = calls.reduce((sum, { input }) => sum + input.cost, 0);
    if (reading.used > asked) yield { message: `${name}: ${reading.used} was charged, and ${asked} asked for`, calls };
  }
} satisfies Checker);

/**
 * The stated exceptions: a failover lost the write, the client ended while it owed the take, or the take or its late
 * charge may have been in flight when a connection was lost.
 */
function mayGoUncharged(history: History, take: Call, takes: Call[]) {
  if (!take.result?.degraded) return mayBeLost(history, spanOf(history, take));
  const owing = { start: lastHeardBefore(history, take), end: paidBy(history, take, takes) };
  if (owing.end === Infinity || mayBeLost(history, owing)) return true;
  return [...history.faults, ...hangUpsOf(history, take).map((span) => ({ ...span, cuts: 'from-start' }))].some(
    (fault) => {
      if (!fault.cuts || !overlaps(fault, owing)) return false;
      // Once a client knows of an unbroken outage, it sends nothing until that is over.
      return fault.cuts === 'at-times' || fault.start >= owing.start || !take.result?.atOnce;
    },
  );
}

/** A client also hangs up if Redis does not answer promptly after a pause of the client's own. */
function hangUpsOf(history: History, take: Call) {
  const isLong = ({ start, end }: Span) => end - start > HANG_UP_MS;
  const pauses = clientOf(history, take).stalls.filter(({ start, end }) => end - start > PAUSE_MS);
  const wakings = pauses.map(({ end }) => ({ start: end, end: end + 2 * TIMEOUT_MS }));
  const slowness = [...history.lags, ...history.faults.filter(({ disrupts }) => disrupts)];
  return [
    ...history.lags.filter(isLong),
    ...wakings.filter((waking) => slowness.some((slow) => overlaps(slow, waking))),
  ];
}

/** A reply that was sent after this time may still have been unread when the take began. */
function lastHeardBefore(history: History, take: Call) {
  const recently: Span = { start: take.start - TIMEOUT_MS, end: take.start };
  const stall = clientOf(history, take).stalls.find((each) => overlaps(each, recently));
  return Math.min(recently.start, stall?.start ?? Infinity);
}

/** `Infinity` if the client ended first. A slot that moves may be on another master than the client's other takes. */
function paidBy(history: History, take: Call, takes: Call[]) {
  const client = clientOf(history, take);
  const moveOf = (call: Call) => history.faults.findLast(({ detail }) => detail.slots?.includes(slotOf(call)));
  const mayWaitUntil = moveOf(take) ? Math.max(...history.faults.map(({ end }) => end)) : 0;
  const delays = [...client.stalls, ...history.lags, ...history.faults.filter(({ detail }) => detail.slots)];
  let upSince: number | undefined;
  for (const later of takes) {
    if (later.client !== take.client || later.start < Math.max(take.end, mayWaitUntil) || moveOf(later)) continue;
    upSince = later.result?.degraded === false ? (upSince ?? later.end) : undefined;
    if (upSince !== undefined && runningMs(delays, { start: upSince, end: later.start }) > PAYING_MS) return later.end;
  }
  return Infinity;
}
