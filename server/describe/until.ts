// How long a change lasts, as operators type it: a duration such as `90s`, or an end such as `until 18:00`.
import { DAY_MS, MAX_DAYS, readDuration } from './duration.js';

/** A duration counts from when the change is made. An end is a fixed moment. */
export type Term = { forMs: number } | { endsAt: number };

const HOW = 'Write an end such as "until 18:00", "until tomorrow 9am", "until 15 Jan" or "until 2030-01-15 18:00 UTC".';

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const WEEKDAYS = 'sunday monday tuesday wednesday thursday friday saturday'.split(' ');

const UNTIL = /^(until|till|til|to)\b ?/;
const UTC = /(?: ?(?:utc|gmt)|(?<=\d)z)$/;
const CLOCK = /\b(?:at )?(?:(noon|midnight)|(\d\d?)(?=:| ?[ap]m)(?::(\d\d)(?::(\d\d))?)? ?([ap]m)?)\b/;
const ISO_DATE = /^(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d)$/;
const DAY_FIRST = /^(?<day>\d\d?)(st|nd|rd|th)? ?(of )?(?<month>[a-z]+)( (?<year>\d{4}))?$/;
const MONTH_FIRST = /^(?<month>[a-z]+) ?(?<day>\d\d?)(st|nd|rd|th)?( (?<year>\d{4}))?$/;

/** The month counts from 0, as in `Date`. */
type Day = [year: number, month: number, day: number];
type Clock = [hour: number, minute: number, second: number];

/** Three letters are enough. Gives -1 for no match. */
const indexIn = (names: string[], typed: string): number =>
  typed.length < 3 ? -1 : names.findIndex((name) => name.startsWith(typed));

function clockOf([typed, word, hours, minutes = '0', seconds = '0', half]: RegExpExecArray): Clock {
  if (word) return [word === 'noon' ? 12 : 24, 0, 0];
  const [hour, minute, second] = [Number(hours), Number(minutes), Number(seconds)];
  const isHour = half ? hour >= 1 && hour <= 12 : hour < 24 || (hour === 24 && minute + second === 0);
  if (!isHour || minute > 59 || second > 59) throw new RangeError(`There is no time of day "${typed}".`);
  return [half ? (hour % 12) + (half === 'pm' ? 12 : 0) : hour, minute, second];
}

/** The days that the text can mean, earliest first. A day past the end of its month runs into the next month. */
function daysOf(text: string, [year, month, day]: Day): Day[] {
  const inDays = (...offsets: number[]): Day[] => offsets.map((offset) => [year, month, day + offset]);
  if (text === '') return inDays(0, 1);
  if (text === 'today') return inDays(0);
  if (text === 'tomorrow') return inDays(1);
  const weekday = indexIn(WEEKDAYS, text);
  if (weekday >= 0) {
    const ahead = (weekday - new Date(Date.UTC(year, month, day)).getUTCDay() + 7) % 7;
    return inDays(ahead, ahead + 7);
  }

  const date = (ISO_DATE.exec(text) ?? DAY_FIRST.exec(text) ?? MONTH_FIRST.exec(text))?.groups;
  if (!date?.month) throw new RangeError(HOW);
  const typedMonth = /^\d/.test(date.month) ? Number(date.month) - 1 : indexIn(MONTHS, date.month);
  if (typedMonth < 0) throw new RangeError(HOW);
  const days = (date.year ? [Number(date.year)] : [year, year + 1])
    .map((typedYear): Day => [typedYear, typedMonth, Number(date.day)])
    .filter((candidate) => new Date(Date.UTC(...candidate)).getUTCMonth() === typedMonth);
  if (days.length === 0) throw new RangeError(`There is no day "${text}".`);
  return days;
}

/** The next such moment after `now`. A day with no time means its start. */
function readEnd(text: string, now: number): number {
  const inUtc = UTC.test(text);
  const withoutZone = text.replace(UTC, '').replace(/(?<=\d)t(?=\d)/, ' ');
  const time = CLOCK.exec(withoutZone);
  const dayText = withoutZone.replace(CLOCK, '').trim();
  if (!time && dayText === '') throw new RangeError(HOW);

  const clock: Clock = time ? clockOf(time) : [0, 0, 0];
  const date = new Date(now);
  const today: Day = inUtc
    ? [date.getUTCFullYear(), date.getUTCMonth(), date.getUTCDate()]
    : [date.getFullYear(), date.getMonth(), date.getDate()];
  const endsAt = daysOf(dayText, today)
    .map((day) => (inUtc ? Date.UTC(...day, ...clock) : new Date(...day, ...clock).getTime()))
    .find((moment) => moment > now);
  if (endsAt === undefined) throw new RangeError('That time has passed.');
  if (endsAt - now > MAX_DAYS * DAY_MS) throw new RangeError(`It must be within ${MAX_DAYS} days.`);
  return endsAt;
}

/** An end is in this machine's time zone, unless it says UTC. Throws an error that says how to write it. */
export function readTerm(typed: string, now: number): Term {
  const text = typed.toLowerCase().replace(/,? +/g, ' ').trim();
  if (UNTIL.test(text)) return { endsAt: readEnd(text.replace(UNTIL, ''), now) };
  try {
    return { forMs: readDuration(text.replace(/^for /, '')) };
  } catch (notDuration) {
    const isDayName = (word: string): boolean => indexIn([...MONTHS, ...WEEKDAYS, 'today', 'tomorrow'], word) >= 0;
    const looksLikeEnd = CLOCK.test(text) || /^\d{4}-/.test(text) || text.match(/[a-z]+/g)?.some(isDayName);
    if (!looksLikeEnd) throw notDuration;
    // "1:30" could as well be an hour and a half.
    if (/^\d:\d\d$/.test(text))
      throw new RangeError(`Write "until ${text}" for a time of day, or a duration such as 1h30m.`);
    return { endsAt: readEnd(text, now) };
  }
}

/** The `forMs` to send at `now`. */
export function remainingMs(term: Term, now: number): number {
  if ('forMs' in term) return term.forMs;
  if (term.endsAt <= now) throw new RangeError('That time has passed.');
  return Math.ceil(term.endsAt - now);
}
