import type { Checker } from '../checker.js';
import { bySubject, type Call, callsTo, clientOf, type History, mayBeLost, outagesOf, runningMs } from '../history.js';
import { overlaps, RECOVERY_MS } from '../time.js';

/**
 * Between one operator's change and the next, every replica obeys it. In an outage, a replica still obeys a trip
 * or ban that it has seen, or has had the chance to read.
 */
export default (function* (history) {
  for (const { name, calls } of bySubject(history, callsTo(history, 'block', 'unblock', 'attempt'))) {
    const changes = calls.filter(({ op }) => op !== 'attempt');
    for (const [index, change] of changes.entries()) {
      // A change that failed may or may not have been made.
      if (!change.result || mayBeLost(history, change)) continue;
      const until = changes[index + 1]?.start ?? Infinity;
      const governed = calls.filter(
        ({ op, start, end, input, result }) =>
          op === 'attempt' && result && start > change.end + input.staleMs && end < until,
      );
      for (const call of governed) {
        const blocked = change.op === 'block';
        if (call.result?.allowed !== blocked) continue;
        const seen = (other: Call) => other.client === call.client && other.end < call.start && !alone(history, other);
        if (alone(history, call) && !(blocked && (governed.some(seen) || hasRead(history, change, call)))) continue;
        const message = blocked ? 'allowed while an operator blocked it' : 'refused after an operator unblocked it';
        yield { message: `${name}: ${message}`, calls: [change, call] };
      }
    }
  }
} satisfies Checker);

/** A breaker's refusal does not say whether Redis was down, so the client's events must. */
const alone = (history: History, call: Call): boolean =>
  call.result?.degraded ?? outagesOf(clientOf(history, call)).some((outage) => overlaps(outage, call));

/** A client reads every change as it starts. One that is running has it once nothing has gone wrong for a while. */
function hasRead(history: History, change: Call, call: Call) {
  const client = clientOf(history, call);
  const readyAt = client.events.find(({ name }) => name === 'ready')?.at ?? Infinity;
  if (readyAt > call.start) return false;
  const faults = history.faults.filter(
    ({ name, disrupts, detail }) => disrupts || detail.slots || name === 'lost-messages',
  );
  // `ready` does not wait for a read that has failed.
  const starting = { start: client.start, end: readyAt };
  const failures = [...outagesOf(client), ...faults.filter(({ detail }) => detail.slots)];
  if (change.end < client.start && !failures.some((failure) => overlaps(failure, starting))) return true;

  let calmSince = Math.max(change.end, readyAt);
  const troubles = [...faults, ...history.lags].filter(({ start }) => start < call.start);
  for (const { start, end } of [...troubles.sort((a, b) => a.start - b.start), call]) {
    if (runningMs(client.stalls, { start: calmSince, end: start }) > RECOVERY_MS) return true;
    calmSince = Math.max(calmSince, end);
  }
  return false;
}
