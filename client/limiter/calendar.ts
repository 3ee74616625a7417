// When the days, weeks and months of a time zone begin. Every rule about zones comes from `Intl`.
import { LRUCache } from 'lru-cache';
import type { Period } from './types.js';

export interface Calendar {
  readonly period: Period;
  readonly timeZone: string;
  /** The day on which a month begins. */
  readonly anchorDay: number;
}

/** When the previous period begins, the present one, and the next three. */
export type Bounds = readonly [number, number, number, number, number];

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
/** No zone is this far from UTC. */
const MAX_OFFSET_MINUTES = 16 * 60;

/** On a clock with no daylight saving. */
export const LONGEST_PERIOD_MS: Record<Period, number> = { day: DAY_MS, week: 7 * DAY_MS, month: 31 * DAY_MS };

const formats = new LRUCache<string, Intl.DateTimeFormat>({
  max: 1000,
  memoMethod: (timeZone) =>
    new Intl.DateTimeFormat('en-US', { timeZone, year: 'numeric', month: 'numeric', day: 'numeric' }),
});
const knownBounds = new LRUCache<string, Bounds>({ max: 20_000 });

/** `Intl` takes many of these, but not as people mean them: BST is Bangladesh, and EST has no summer time. */
const ABBREVIATION = /^(?!UTC|UCT|GMT|PRC|ROC|ROK)[a-z]{3}$/i;

/** An offset such as `+02:00` is refused: only some versions of Node take one, and a fleet may run several. */
export function isTimeZone(name: string): boolean {
  if (ABBREVIATION.test(name)) return false;
  try {
    formats.memo(name);
    return /^[a-z]/i.test(name);
  } catch {
    return false;
  }
}

/** The zone's date at `time`. A date is written here as the time at which it begins in UTC. */
function dateAt(time: number, timeZone: string): number {
  const parts = formats.memo(timeZone).formatToParts(time);
  const part = (name: string): number => Number(parts.find(({ type }) => type === name)?.value);
  return Date.UTC(part('year'), part('month') - 1, part('day'));
}

/** The first moment of a date. It is searched for, because daylight saving can skip midnight or repeat it. */
function startOf(date: number, timeZone: string): number {
  let low = -MAX_OFFSET_MINUTES;
  let high = MAX_OFFSET_MINUTES;
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (dateAt(date + middle * MINUTE_MS, timeZone) >= date) high = middle;
    else low = middle + 1;
  }
  return date + low * MINUTE_MS;
}

/** The first date of the period that is `offset` periods after the one that includes `date`. */
function firstDate({ period, anchorDay }: Calendar, date: number, offset: number): number {
  if (period === 'day') return date + offset * DAY_MS;
  const day = new Date(date);
  const daysSinceMonday = (day.getUTCDay() + 6) % 7;
  if (period === 'week') return date + (7 * offset - daysSinceMonday) * DAY_MS;
  const year = day.getUTCFullYear();
  const month = day.getUTCMonth();
  // Day 0 of a month is the last day of the month before.
  const anchorIn = (each: number): number => Math.min(Date.UTC(year, each, anchorDay), Date.UTC(year, each + 1, 0));
  return anchorIn(month + offset - (date < anchorIn(month) ? 1 : 0));
}

export function boundsAround(calendar: Calendar, now: number): Bounds {
  const { period, timeZone, anchorDay } = calendar;
  const key = `${period} ${anchorDay} ${timeZone}`;
  const known = knownBounds.get(key);
  if (known && known[1] <= now && now < known[2]) return known;
  const today = dateAt(now, timeZone);
  const start = (offset: number): number => startOf(firstDate(calendar, today, offset), timeZone);
  const bounds: Bounds = [start(-1), start(0), start(1), start(2), start(3)];
  knownBounds.set(key, bounds);
  return bounds;
}

export function periodLengthMs(calendar: Calendar, now: number): number {
  const [, start, end] = boundsAround(calendar, now);
  return end - start;
}

/** The options as they would be declared. */
export function calendarOptions({ period, timeZone, anchorDay }: Calendar): Omit<Calendar, 'anchorDay'> {
  return { period, timeZone, ...(period === 'month' && { anchorDay }) };
}
