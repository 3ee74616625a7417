// Gives the text of a policy file the types that the SDK's schemas ask for, and says the same to editors as a JSON
// Schema. Neither lists an option, so a new option of the SDK works in the file at once.
import type { TSchema } from '@sinclair/typebox';
import { distance } from 'fastest-levenshtein';
import { readDuration } from '../describe/duration.js';
import { FileError, type Tree } from './yaml.js';

const NUMBER = /^[+-]?(\d+(_\d+)*(\.\d+)?|\.\d+)(e[+-]?\d+)?$/i;
/** A thousand in Germany, and one in England. */
const AMBIGUOUS_NUMBER = /^[1-9]\d{0,2}\.\d{3}$/;
const ZERO_DURATION = /^0+ *(ms|s|m|h|d|w)$/i;
const TRUE = /^(true|yes|on)$/i;
const FALSE = /^(false|no|off)$/i;
/** At the top of the file: a place for anchors, as in a Compose file, and an editor's pointer to the schema. */
const IGNORED_SECTION = '^(x-.*|\\$schema)$';

const isDuration = (path: string): boolean => path.endsWith('Ms');
const isNumeric = ({ type }: TSchema): boolean => type === 'integer' || type === 'number';
const isFunction = ({ type }: TSchema): boolean => type === 'Function';
const shapesOf = (schema: TSchema): TSchema[] => schema.anyOf?.flatMap(shapesOf) ?? [schema];

/** The value, typed as one of `schemas` asks. Bounds, and rules between fields, are left to the SDK. */
export function typedValue({ line, value }: Tree, schemas: TSchema[], path: string): unknown {
  const shapes = schemas.flatMap(shapesOf);
  const ofType = (wanted: string): TSchema[] => shapes.filter(({ type }) => type === wanted);
  const fail = (problem: string): never => {
    throw new FileError(line, path, path ? problem : `The file ${problem}`);
  };
  if (shapes.every(isFunction)) return fail('is a function, which a file cannot hold');

  const [objects, lists] = [ofType('object'), ofType('array').map(({ items }) => items)];
  if (value === null) return objects.length > 0 ? {} : fail('has no value');
  if (value instanceof Map) return objects.length > 0 ? typedFields(value, objects, path) : fail(mustBe(shapes));
  if (lists.length > 0) {
    const items = Array.isArray(value) ? value : [{ line, value, size: 1 }];
    return items.map((item) => typedValue(item, lists, path));
  }
  if (Array.isArray(value)) return fail(mustBe(shapes));
  try {
    return typedText(value, shapes, path);
  } catch (error) {
    return fail((error as Error).message);
  }
}

function typedFields(fields: Map<string, Tree>, shapes: TSchema[], parent: string): object {
  const entries = [...fields]
    .filter(([name]) => parent !== '' || !new RegExp(IGNORED_SECTION).test(name))
    .map(([name, field]) => {
      const path = parent ? `${parent}.${name}` : name;
      if (name.includes('\ufffd')) throw new FileError(field.line, parent, 'has a name that is not UTF-8: save it so');
      const schemas = shapes.flatMap(({ properties = {}, patternProperties = {} }) =>
        Object.hasOwn(properties, name) ? [properties[name]] : Object.values(patternProperties),
      );
      if (isNumberInPlan(name, field, schemas)) {
        throw new FileError(field.line, path, `must be under a rule's name, such as \`default: { ${name}: ... }\``);
      }
      if (schemas.length === 0) throw unknownField(name, field, shapes, parent);
      return [name, typedValue(field, schemas, path)];
    });
  return Object.fromEntries(entries);
}

/** `pro: { limit: 1000 }`, where a limiter's plan needs `pro: { default: { limit: 1000 } }`. */
function isNumberInPlan(name: string, { value }: Tree, [schema]: TSchema[]): boolean {
  return typeof value === 'string' && 'limit' in Object(schema?.properties) && Object.hasOwn(schema?.properties, name);
}

function unknownField(typed: string, { line, value }: Tree, shapes: TSchema[], parent: string): FileError {
  // Without the space, the value is part of the key, and it may be a secret.
  const [name = ''] = typed.split(/[:=]/);
  const path = parent ? `${parent}.${name}` : name;
  if (name !== typed) return new FileError(line, path, 'needs a colon and a space before its value');
  if (value === null && /^\d+$/.test(name)) {
    return new FileError(line, parent, 'has a comma inside a number: write it like 10000 or 10_000');
  }
  const known = [...new Set(shapes.flatMap(({ properties = {} }) => Object.keys(properties)))];
  return new FileError(line, path, `is not a known field${suggestion(name, known) || ` (known: ${known.join(', ')})`}`);
}

/** Up to three of `known` that `typed` may have been meant as, closest first. */
export function closeNames(typed: string, known: readonly string[]): string[] {
  const plain = (text: string): string => text.toLowerCase().replace(/[_ -]/g, '');
  const edits = (name: string): number => distance(plain(typed), plain(name));
  const close = known.filter((name) => edits(name) <= Math.max(2, name.length / 3));
  return close.sort((a, b) => edits(a) - edits(b)).slice(0, 3);
}

/** A sentence that offers the closest of `known`, or `''` if none is close. */
export function suggestion(typed: string, known: readonly string[]): string {
  const [closest] = closeNames(typed, known);
  return closest === undefined ? '' : `. Did you mean ${closest}?`;
}

const choicesOf = (shapes: TSchema[]): string[] => [
  ...new Set(shapes.filter((shape) => 'const' in shape).map((shape) => String(shape.const))),
];

function mustBe(shapes: TSchema[]): string {
  const words: Record<string, string> = {
    object: 'a map of `name: value`',
    array: 'a list',
    boolean: 'true or false',
    string: 'text',
    integer: 'a number, written like 10000 or 10_000',
    number: 'a number, written like 0.5',
  };
  const others = shapes.filter((shape) => !('const' in shape)).flatMap(({ type }) => words[type] ?? []);
  return `must be ${[...choicesOf(shapes), ...new Set(others)].join(' or ')}`;
}

function typedText(typed: string, shapes: TSchema[], path: string): unknown {
  const text = typed.trim();
  const choice = shapes.find((shape) => 'const' in shape && String(shape.const) === text);
  if (choice) return choice.const;
  const open = shapes.filter((shape) => !('const' in shape));
  if (open.some(({ type }) => type === 'boolean') && (TRUE.test(text) || FALSE.test(text))) return TRUE.test(text);
  if (open.some(({ type }) => type === 'integer') && AMBIGUOUS_NUMBER.test(text)) {
    throw new Error('could be a thousand times larger or smaller: write it without the dot');
  }
  if (open.some(isNumeric) && NUMBER.test(text)) return Number(text.replaceAll('_', ''));
  if (open.some(isNumeric) && isDuration(path)) return durationMs(text);
  if (!open.some(({ type }) => type === 'string'))
    throw new Error(mustBe(shapes) + suggestion(text, choicesOf(shapes)));
  if (text.includes('\ufffd')) throw new Error('is not UTF-8: save the file so');
  return typed;
}

function durationMs(text: string): number {
  if (ZERO_DURATION.test(text)) return 0;
  if (/\d *M(?![a-z])/i.exec(text)?.[0].endsWith('M')) throw new Error('could be minutes or months: write m, or days');
  try {
    return readDuration(text);
  } catch (error) {
    throw new Error(`is not a duration. ${(error as Error).message}`);
  }
}

/** The JSON Schema of a whole file. */
export function jsonSchemaOf(file: TSchema): object {
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'Switchgear policy file',
    ...forEditors(file, ''),
    patternProperties: { [IGNORED_SECTION]: {} },
  };
}

/** Leaves out functions, and lets in the other ways to write a number, a list or an empty map. */
function forEditors(schema: TSchema, name: string): object {
  const each = (fields: Record<string, TSchema>): object =>
    Object.fromEntries(
      Object.entries(fields)
        .filter(([, field]) => !isFunction(field))
        .map(([key, field]) => [key, forEditors(field, key)]),
    );
  const { anyOf, properties, patternProperties, items, type } = schema;
  if (anyOf) return { ...schema, anyOf: anyOf.map((shape: TSchema) => forEditors(shape, name)) };
  if (type === 'array') return { ...schema, type: ['array', items.type] };
  if (type === 'object') {
    return {
      ...schema,
      type: schema.required?.length ? 'object' : ['object', 'null'],
      ...(properties && { properties: each(properties) }),
      ...(patternProperties && { patternProperties: each(patternProperties) }),
    };
  }
  if (!isNumeric(schema) || 'const' in schema) return schema;
  const pattern = isDuration(name) ? '^[\\d.][\\w., ]*$' : '^[\\d._]+$';
  return { ...schema, type: [type, 'string'], pattern };
}
