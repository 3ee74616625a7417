// The options in a dialog: how each is written in its input, and how what was typed is read.

import { period } from '../../../describe/format.js';
import { readNumber } from '../../../describe/settings.js';
import { ApiError } from '../data/api.js';

/** One option in a dialog. A boolean `initial` makes it a checkbox. */
export interface Field {
  path: string[];
  initial: number | boolean | undefined;
  /** What applies while it is blank. */
  hint?: string | undefined;
  /** Send it even if it is unchanged. */
  resend?: boolean | undefined;
  /** A blank is sent as `null`, which takes the option out of the patch. */
  removable?: boolean | undefined;
  /** A checkbox cannot be blank, so it leaves the patch when it is set back to this. */
  declared?: boolean | undefined;
}

/** A value to send. */
export type Edit = [path: string[], value: number | boolean | null];

export const nameOf = ({ path }: Pick<Field, 'path'>): string => path.join('.');

export const isDuration = (field: Pick<Field, 'path'>): boolean => nameOf(field).endsWith('Ms');

/** `inputName` is the input that gets the focus. */
export const invalid = (message: string, inputName?: string): ApiError =>
  new ApiError({ code: 'INVALID_CONFIG', message, field: inputName });

/** A value as it is put in an input. `readEdits` reads it back unchanged. */
export function textOf(path: string[], value: Field['initial']): string {
  return typeof value === 'number' && value > 0 && isDuration({ path }) ? period(value) : String(value ?? '');
}

function readField(field: Field, inputName: string, form: FormData): Field['initial'] {
  if (typeof field.initial === 'boolean') return form.has(inputName);
  const text = String(form.get(inputName) ?? '').trim();
  if (text === '') return undefined;
  try {
    return readNumber(nameOf(field), text);
  } catch (error) {
    throw invalid((error as Error).message, inputName);
  }
}

/** The values to send. Inputs are named as the server's errors name them: `key`, a dot, and the field. */
export function readEdits(key: string, fields: Field[], form: FormData): Edit[] {
  return fields.flatMap((field): Edit[] => {
    const value = readField(field, `${key}.${nameOf(field)}`, form);
    if (value === undefined) return field.removable ? [[field.path, null]] : [];
    if (field.removable && value === field.declared && value !== field.initial) return [[field.path, null]];
    return value === field.initial && !field.resend ? [] : [[field.path, value]];
  });
}
