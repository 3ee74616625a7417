import { ApiError } from '../data/api.js';

/** One option in a dialog. A boolean `initial` makes it a checkbox. */
export interface Field {
  path: string[];
  initial: number | boolean | undefined;
  /** What applies while it is blank. */
  hint?: number | undefined;
  /** Send it even if it is unchanged. */
  resend?: boolean;
}

/** Separators count only between whole thousands, so that a decimal comma is refused rather than misread. */
const NUMBER = /^(\d*|[1-9]\d{0,2}([,_ ]\d{3})+)(\.\d+)?$/;

export const nameOf = ({ path }: Field): string => path.join('.');

export function nest(entries: [path: string[], value: unknown][]): object {
  // Without a prototype, so that a rule may be named `constructor`.
  const root = Object.create(null);
  for (const [path, value] of entries) {
    let parent = root;
    for (const step of path.slice(0, -1)) parent = parent[step] ??= Object.create(null);
    parent[path.at(-1) as string] = value;
  }
  return root;
}

function readField(field: Field, inputName: string, form: FormData): Field['initial'] {
  if (typeof field.initial === 'boolean') return form.has(inputName);
  const text = String(form.get(inputName)).trim();
  if (text === '') return undefined;
  if (NUMBER.test(text)) return Number(text.replace(/[,_ ]/g, ''));
  throw new ApiError({ code: 'INVALID_CONFIG', message: `${nameOf(field)} must be a number`, field: inputName });
}

/** The values to send, nested; `undefined` if there are none. Inputs are named as the server's errors name them. */
export function readFields(key: string, fields: Field[], form: FormData): object | undefined {
  const entries = fields.flatMap((field): [string[], unknown][] => {
    const value = readField(field, `${key}.${nameOf(field)}`, form);
    return value === undefined || (value === field.initial && !field.resend) ? [] : [[field.path, value]];
  });
  return entries.length > 0 ? nest(entries) : undefined;
}
