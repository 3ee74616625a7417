// Numbers, durations and lists, as operators read them.
import prettyMs from 'pretty-ms';
import type { PatchedField } from '../admin/schemas.js';

/** Writes a moment. The terminal uses UTC and the page uses the browser's time zone, so each brings its own. */
export type TimeFormat = (epochMs: number) => string;

const NAMES_SHOWN = 10;
/** The audit log has the whole reason. */
const REASON_LENGTH = 120;

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 20 });
const brief = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const share = new Intl.NumberFormat('en', { style: 'percent' });

export const number = (value: number): string => whole.format(value);
export const percent = (fraction: number): string => share.format(fraction);

export const count = (value: number, one: string, many = `${one}s`): string =>
  `${number(value)} ${value === 1 ? one : many}`;

/** A dash stands for not yet measured, which is not the same as zero. */
export function rate(perSecond: number | undefined): string {
  if (perSecond === undefined) return '–';
  if (perSecond > 0 && perSecond < 0.1) return '<0.1';
  return brief.format(perSecond < 10 ? perSecond : Math.round(perSecond));
}

/** A configured time, in full. */
export const period = (ms: number): string => prettyMs(ms, { separateMilliseconds: true, hideYear: true });

/** A measured time, to the second, in two units at most. */
export function span(ms: number): string {
  return prettyMs(Math.max(1, Math.round(ms / 1000)) * 1000, { unitCount: 2, hideYear: true });
}

export const ago = (at: number, now: number): string => `${span(now - at)} ago`;

/** How long something has left, or `otherwise` if it has no end. */
export function ending(expiresAt: number | null, now: number, otherwise = 'with no end'): string {
  return expiresAt === null ? otherwise : `for another ${span(expiresAt - now)}`;
}

/** Who made a change. A program that uses the admin library need not give a name. */
export const author = (by: string | null): string => by ?? 'an operator';

export function withReason(text: string, reason?: string | null): string {
  return reason ? `${text}: "${shorten(reason, REASON_LENGTH)}"` : text;
}

/** Who set something, when and why, and when it ends. */
export type Signed = Pick<PatchedField, 'by' | 'reason' | 'at' | 'expiresAt'>;

export function signedText({ by, reason, at, expiresAt }: Signed, now: number): string {
  return withReason(`by ${author(by)} ${ago(at, now)}, ${ending(expiresAt, now)}`, reason);
}

/** Joins the parts that are text, and leaves out those whose condition was not met. */
export function joinPresent(parts: (string | false | 0 | null | undefined)[], separator: string): string {
  return parts.filter(Boolean).join(separator);
}

/** A list that stays short in a fleet of a thousand. */
export function shortList(names: readonly string[]): string {
  const hidden = names.length - NAMES_SHOWN;
  return names.slice(0, NAMES_SHOWN).join(', ') + (hidden > 0 ? ` and ${number(hidden)} more` : '');
}

/** Cuts out the middle, since the labels of one fleet often differ only at their ends. */
export function shorten(text: string, most: number): string {
  const characters = [...text];
  if (characters.length <= most) return text;
  const half = Math.floor((most - 1) / 2);
  return `${characters.slice(0, half).join('')}…${characters.slice(-half).join('')}`;
}
