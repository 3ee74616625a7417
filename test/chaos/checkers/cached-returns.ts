import { burstsBySubject, CACHED_MS, total } from '../bursts.js';
import type { Checker } from '../checker.js';
import { type Call, type Client, type History, outagesOf, runningMs } from '../history.js';
import { overlaps, RECOVERY_MS, type Span, widen } from '../time.js';

/** For tokens to go back, for a refusal to end, and for another replica to spend them. */
const HANDOVER_MS = 3 * CACHED_MS;
/** A block is at most twice the demand before it, and a replica may hold one and a half. */
const HELD_FOR_EACH_TAKE = 3;

/**
 * While Redis is healthy, every unspent token goes back, apart from the blocks of a killed replica. So a subject that
 * goes on being refused has had 99% of its limit.
 */
export default (function* (history) {
  const stalls = history.clients.flatMap((client) => client.stalls);
  for (const { name, calls, reading, limit, admitted, span } of burstsBySubject(history)) {
    if (isTroubled(history, span)) continue;
    const lost = history.clients.reduce((sum, client) => sum + lostBy(history, client, calls), 0);
    if (reading?.used > admitted + lost) {
      yield { message: `${name}: ${reading?.used} stayed charged, and ${admitted} were admitted`, calls };
    }
    const refusals = calls.filter(({ result }) => result?.refused > 0);
    const refusing = { start: refusals[0]?.end ?? 0, end: refusals.at(-1)?.start ?? 0 };
    if (runningMs(stalls, refusing) > HANDOVER_MS && admitted + lost < 0.99 * limit) {
      yield { message: `${name}: still refused with ${admitted} of ${limit} admitted`, calls: refusals };
    }
  }
} satisfies Checker);

/** A call that fails loses its block. A client that is paused makes its calls later. */
function isTroubled({ faults, lags, clients }: History, span: Span) {
  const stalls = clients.flatMap(({ stalls }) => stalls).filter((stall) => overlaps(stall, span));
  const held = { start: span.start, end: Math.max(span.end, ...stalls.map(({ end }) => end + CACHED_MS)) };
  const troubles = [...faults.filter(({ disrupts, detail }) => disrupts || detail.slots), ...lags];
  const spans = [...troubles.map((trouble) => widen(trouble, { after: RECOVERY_MS })), ...clients.flatMap(outagesOf)];
  return spans.some((trouble) => overlaps(trouble, held));
}

/** The most tokens that may have died with a client. */
function lostBy(history: History, client: Client, calls: Call[]) {
  const isOwn = (call: Call) => call.client === client.id;
  const last = calls.findLast(isOwn);
  if (client.fate !== 'killed' || last === undefined) return 0;
  const lastSeen = history.calls.reduce((at, call) => (isOwn(call) ? Math.max(at, call.start) : at), 0);
  if (runningMs(client.stalls, { start: last.end, end: lastSeen }) > 2 * CACHED_MS) return 0;
  return total(calls.filter(isOwn), ({ input, result }) => input.size * (HELD_FOR_EACH_TAKE + (result ? 0 : 1)));
}
