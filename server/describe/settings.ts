// Options, one value at a time: how they are written, and how what an operator typed is read.
import { readDuration } from './duration.js';
import { number, period } from './format.js';

/** Separators count only between whole thousands, so that a decimal comma is refused rather than misread. */
const NUMBER = /^(\d*|[1-9]\d{0,2}([,_ ]\d{3})+)(\.\d+)?$/;
const PERCENTAGE = /^(\d+(?:\.\d+)?)\s*%$/;

export interface Setting {
  path: string[];
  /** The path, with dots. */
  field: string;
  value: unknown;
}

/** Nested options, one value at a time. */
export function settingsOf(options: object | null | undefined, parent: string[] = []): Setting[] {
  return Object.entries(options ?? {}).flatMap(([step, value]) => {
    const path = [...parent, step];
    return value && typeof value === 'object' ? settingsOf(value, path) : [{ path, field: path.join('.'), value }];
  });
}

/** The reverse of `settingsOf`. Where two paths clash, the later one wins. */
export function nest(entries: [path: string[], value: unknown][]): Record<string, unknown> {
  // Without a prototype, so that a rule may be named `constructor`.
  const root = Object.create(null);
  for (const [path, value] of entries) {
    let parent = root;
    for (const step of path.slice(0, -1)) {
      if (typeof parent[step] !== 'object' || parent[step] === null) parent[step] = Object.create(null);
      parent = parent[step];
    }
    parent[path.at(-1) as string] = value;
  }
  return root;
}

export function valueText({ field, value }: Pick<Setting, 'field' | 'value'>): string {
  if (typeof value !== 'number') return String(value);
  return field.endsWith('Ms') ? period(value) : number(value);
}

/** Sorts a rule's limit ahead of its other numbers. */
const sortKey = ({ field }: Setting): string => field.replace(/\blimit$/, '');

/** As `option=value`, in a form that can be typed back into a command. It sorts them, since Redis keeps no order. */
export function settingsText(options: object | null | undefined): string {
  return settingsOf(options)
    .sort((a, b) => sortKey(a).localeCompare(sortKey(b), 'en'))
    .map((setting) => {
      const text = setting.field.endsWith('Ms') ? valueText(setting).replaceAll(' ', '') : String(setting.value);
      return `${setting.field}=${text}`;
    })
    .join(' ');
}

/** Options that end in `Ms` also take durations, and rates and `warnAt` percentages. Throws an error that names the option. */
export function readNumber(field: string, text: string): number {
  if (text !== '' && NUMBER.test(text)) return Number(text.replace(/[,_ ]/g, ''));
  const percentage = PERCENTAGE.exec(text)?.[1];
  if (percentage && /(Rate|warnAt)$/.test(field)) return Number(`${percentage}e-2`);
  if (!field.endsWith('Ms')) throw new RangeError(`${field} must be a number, 0 or more`);
  try {
    return readDuration(text);
  } catch (error) {
    throw new RangeError(`${field} cannot be "${text}". ${(error as Error).message}`);
  }
}
