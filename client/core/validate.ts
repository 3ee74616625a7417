// Checks what users pass in, and words the `ConfigError` for what is wrong. A message never quotes a value.
import { types } from 'node:util';
import { KindGuard, type Static, type TSchema } from '@sinclair/typebox';
import { Errors, type ValueError, ValueErrorType } from '@sinclair/typebox/errors';
import { Check } from '@sinclair/typebox/value';
import { ConfigError } from './errors.js';

export const MAX_COUNT = 1_000_000_000;
/** The largest limit or cost of a calendar quota. */
export const MAX_QUOTA = 1_000_000_000_000;
export const MAX_DURATION_MS = 366 * 24 * 3_600_000;
/** The longest delay a Node timer honours. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Returns `value` if it fits `schema`, else throws a `ConfigError` naming the field. */
export function validate<Schema extends TSchema>(schema: Schema, value: unknown, path = ''): Static<Schema> {
  checkObjects(schema, value, path);
  if (Check(schema, value)) return value;
  const error = mostTelling([...Errors(schema, value)]);
  if (error === undefined) return value as Static<Schema>;
  const steps = error.path.split('/').map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
  throw new ConfigError([path, ...steps].filter(Boolean).join('.') || 'options', describe(error));
}

/** Checks options that lie at `path` among others, so that a `ConfigError` names the field by its whole path. */
export function checkWithin<Result>(path: string, check: () => Result): Result {
  try {
    return check();
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    const field = error.field === 'options' ? path : `${path}.${error.field}`;
    throw new ConfigError(field, error.message.slice(error.field.length + 1));
  }
}

/** TypeBox takes a `Map`, a `Date` or a promise for an object with no fields, and its contents would be ignored. */
function checkObjects(schema: TSchema, value: unknown, path: string): void {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return;
  for (const shape of schema.anyOf ?? []) checkObjects(shape, value, path);
  if (schema.type !== 'object') return;
  if (!hasFields(value)) throw new ConfigError(path || 'options', `must be a plain object, not ${typeOf(value)}`);
  const [ofRecord] = Object.values<TSchema>(schema.patternProperties ?? {});
  for (const field of Object.keys(schema.properties ?? value)) {
    const inner = schema.properties?.[field] ?? ofRecord;
    if (inner) checkObjects(inner, value[field], path ? `${path}.${field}` : field);
  }
}

/** Picks the error to report. A misspelt field also shows up as a missing one, and a union fails once for each shape. */
function mostTelling(errors: ValueError[]): ValueError | undefined {
  const error = errors.find(({ type }) => type === ValueErrorType.ObjectAdditionalProperties) ?? errors[0];
  if (error?.type !== ValueErrorType.Union || choices(error.schema)) return error;
  const shapes = error.errors.map((shape) => [...shape]);
  // The user probably meant the shape with the fewest errors, among those of the right type.
  const distance = (shape: ValueError[]): number =>
    shape[0]?.path === error.path && isWrongTypeMessage(shape[0].message) ? Infinity : shape.length;
  return mostTelling(shapes.reduce((best, shape) => (distance(shape) < distance(best) ? shape : best)));
}

/** TypeBox says "Expected string" for a wrong type, and has longer messages for everything else. */
function isWrongTypeMessage(message: string): boolean {
  return /^Expected \w+$/.test(message);
}

/** Lists the values of a union of literals. Any other schema gives `undefined`. */
function choices(schema: TSchema): string | undefined {
  if (!KindGuard.IsUnion(schema) || !schema.anyOf.every(KindGuard.IsLiteral)) return undefined;
  return schema.anyOf.map((literal) => `'${literal.const}'`).join(', ');
}

function describe({ type, schema, message, value }: ValueError): string {
  if (type === ValueErrorType.ObjectAdditionalProperties) return notKnown(Object.keys(schema.properties ?? {}));
  if (type === ValueErrorType.ObjectRequiredProperty) return 'is required';
  if (type === ValueErrorType.Union) return `must be one of ${choices(schema)}`;
  const isNumeric = schema.type === 'integer' || schema.type === 'number';
  const isWrongType = isNumeric ? typeof value !== 'number' : isWrongTypeMessage(message);
  const problem = isNumeric
    ? `must be ${describeNumber(schema)}`
    : `is invalid: ${message.replace('Expected', 'expected')}`;
  return isWrongType ? `${problem}, not ${typeOf(value)}` : problem;
}

function describeNumber({ type, minimum, exclusiveMinimum, maximum }: TSchema): string {
  const bounds = [
    minimum !== undefined && `at least ${minimum}`,
    exclusiveMinimum !== undefined && `above ${exclusiveMinimum}`,
    maximum !== undefined && `at most ${maximum}`,
  ];
  return [type === 'integer' ? 'a whole number' : 'a number', ...bounds].filter(Boolean).join(', ');
}

function notKnown(known: readonly string[]): string {
  return known.length > 0 ? `is not a known field (known: ${known.join(', ')})` : 'is not a known field';
}

// Checks that run on every call

/** The check for per-call options, where walking a schema would cost more than the call. */
export function checkKnownFields(options: unknown, known: readonly string[]): void {
  if (!hasFields(options) || options instanceof AbortSignal) {
    throw new ConfigError('options', `must be an object with any of: ${known.join(', ')}`);
  }
  for (const field in options) {
    if (!known.includes(field)) throw new ConfigError(field, notKnown(known));
  }
}

export function checkSignal(signal: unknown): void {
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw new ConfigError('signal', 'must be an AbortSignal');
  }
}

function checkText(field: string, text: unknown, maxLength: number): string {
  if (typeof text !== 'string') {
    throw new ConfigError(field, `must be a string of 1 to ${maxLength} characters, not ${typeOf(text)}`);
  }
  // The limit is in code points. Counting those is slow, and only needed if `length` is over the limit.
  const fits = text.length <= maxLength || codePoints(text, maxLength) <= maxLength;
  if (!fits || text === '') throw new ConfigError(field, `must be a string of 1 to ${maxLength} characters`);
  if (!text.isWellFormed()) throw new ConfigError(field, 'must be well-formed Unicode');
  return text;
}

function codePoints(text: string, maxLength: number): number {
  return text.length > 2 * maxLength ? Infinity : [...text].length;
}

/** A policy's or rule's name. `.` and `..` could not be addressed in a URL. */
export function checkName(name: unknown, field = 'name'): string {
  if (name === '.' || name === '..') throw new ConfigError(field, 'must not be "." or ".."');
  return checkText(field, name, 128);
}

/** A subject or member, as text. */
export function checkSubject(subject: unknown, field = 'subject'): string {
  const numeric = typeof subject === 'bigint' || Number.isFinite(subject);
  return checkText(field, numeric ? String(subject) : subject, 512);
}

// Objects and their fields

/** Whether this is an object that holds its data in fields. A `Map` or a `Date` would be read as an empty one. */
export function hasFields(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  if (Object.getPrototypeOf(value) === Object.prototype) return true;
  const { isDate, isPromise, isRegExp, isBoxedPrimitive, isNativeError } = types;
  return !(
    Symbol.iterator in value || [isDate, isPromise, isRegExp, isBoxedPrimitive, isNativeError].some((is) => is(value))
  );
}

export function hasMethod(value: unknown, method: string): boolean {
  return typeof Object(value)[method] === 'function';
}

/** Like `Object.entries`, and also the `known` fields that the object inherits, such as a class's getters. */
export function fieldsOf(object: object, known: readonly string[]): [string, unknown][] {
  if (Object.getPrototypeOf(object) === Object.prototype) return Object.entries(object);
  const inherited = known.filter((name) => name in object && !(name in Object.prototype));
  return [...new Set([...Object.keys(object), ...inherited])].map((name) => [name, Reflect.get(object, name)]);
}

/** Names a value's type for a message, such as "a string" or "a Map". The value itself may be a secret. */
export function typeOf(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  const isBuiltIn = typeof value === 'object' && !hasFields(value);
  const name = isBuiltIn ? Object.prototype.toString.call(value).slice('[object '.length, -1) : typeof value;
  return `${/^[aeio]/i.test(name) ? 'an' : 'a'} ${name}`;
}
