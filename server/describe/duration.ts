// Durations as people type them. It imports nothing, so that `switchgear/config` loads as CommonJS too.
export const DAY_MS = 86_400_000;

export const MAX_DAYS = 366;

const UNITS: [spelling: RegExp, ms: number][] = [
  [/^(ms|msecs?|millis(econds?)?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, DAY_MS],
  [/^(w|wks?|weeks?)$/, 7 * DAY_MS],
];

const NUMBER = /^(\d+(\.\d+)?|\.\d+)$/;
/** Sticky, so that anything between the terms ends the match rather than being skipped. */
const TERM = /(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)(?:[\s,]*(?:and\s+)?(?=[\d.])|$)/gy;

/** Milliseconds, from text such as `90s`, `1h30m`, `1.5h`, `10 min` or `2 days`. Throws an error that says how to write it. */
export function readDuration(typed: string): number {
  const text = typed.trim().toLowerCase();
  if (NUMBER.test(text)) throw new RangeError(`It needs a unit: write ${text}s, ${text}m or ${text}h.`);

  const terms = [...text.matchAll(TERM)];
  const unitsMs = terms.map(([, , unit = '']) => UNITS.find(([spelling]) => spelling.test(unit))?.[1] ?? Number.NaN);
  const ms = Math.round(terms.reduce((sum, [, amount], index) => sum + Number(amount) * Number(unitsMs[index]), 0));
  if (text === '' || Number.isNaN(ms) || terms.map(([term]) => term).join('') !== text) {
    throw new RangeError('Write a duration in ms, s, m, h, d or w, such as 90s, 1h30m or "2 days".');
  }
  if (ms < 1 || ms > MAX_DAYS * DAY_MS) throw new RangeError(`It must be from 1ms to ${MAX_DAYS} days.`);
  return ms;
}
