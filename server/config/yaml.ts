// Parses YAML, and so JSON too, into a tree that knows its lines. Every value stays text, since only the schema can
// say whether `no` or `010` is a name, a switch or a number. Messages never quote a value, which may be a secret.
import { type Alias, isAlias, isMap, isScalar, LineCounter, type ParsedNode, parseDocument, type YAMLMap } from 'yaml';

/** After aliases are expanded. A file of 1 MiB without any has fewer. */
const MAX_VALUES = 500_000;
const NULL = /^(~|null|Null|NULL|)$/;
/** A Markdown fence, or a comment as JavaScript writes it. */
const STRAY_LINE = /^ *(```|\/\/|\/\*)/m;
/** `${NAME}`, as a Compose file has it. */
const VARIABLE = /\$\{\w/;

export interface Tree {
  /** The line of its key, if it has one. */
  readonly line: number;
  readonly value: string | null | Tree[] | Map<string, Tree>;
  /** How many values it holds, with itself. An alias shares its anchor's values, and counts them again. */
  readonly size: number;
}

export class FileError extends Error {
  constructor(
    readonly line: number,
    /** A dotted path, or `''`. */
    readonly field: string,
    problem: string,
  ) {
    super(field ? `${field} ${problem}` : problem);
  }
}

/** Plainer words for some of the parser's errors. */
const CAUSES: Record<string, string> = {
  MULTIPLE_DOCS: 'The file must be one YAML document: remove this ---',
  TAB_AS_INDENT: 'Indent with spaces, not tabs',
  BLOCK_AS_IMPLICIT_KEY: 'A second key follows a value. Check the indentation of this line and the next',
  MULTILINE_IMPLICIT_KEY: 'Expected a key, then a colon and a space',
  RESOURCE_EXHAUSTION: 'The file is nested too deeply',
};

/** Throws `FileError`. */
export function parseYaml(text: string): Tree {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line;
  // The library's search for duplicate keys, and for anchors, takes quadratic time. Both are done below.
  const options = { schema: 'failsafe', uniqueKeys: false, prettyErrors: false, lineCounter };
  const source = cleaned(text);
  const document = parseDocument(source, options);
  const [error] = document.errors;
  if (error) {
    const stray = STRAY_LINE.exec(source);
    if (stray)
      throw new FileError(lineAt(stray.index), '', 'Remove this line, or start it with # to make it a comment');
    if (VARIABLE.test(source.slice(Math.max(0, error.pos[0] - 1), error.pos[0] + 2))) {
      throw new FileError(lineAt(error.pos[0]), '', 'Environment variables are not filled in: write the value itself');
    }
    throw new FileError(lineAt(error.pos[0]), '', CAUSES[error.code] ?? error.message.replace(/: .*/s, ''));
  }

  const anchors = new Map<string, Tree>();
  let mergedValues = 0;

  function treeOf(node: ParsedNode | null, line: number): Tree {
    if (node === null) return { line, value: null, size: 1 };
    if (isAlias(node)) {
      const anchored = anchors.get(node.source);
      if (anchored === undefined) throw new FileError(line, '', 'This alias has no complete anchor before it');
      return { ...anchored, line };
    }
    const value = contentOf(node);
    const children = value === null || typeof value === 'string' ? [] : [...value.values()];
    const tree = { line, value, size: children.reduce((total, { size }) => total + size, 1) };
    checkSize(tree.size, line);
    if (node.anchor) anchors.set(node.anchor, tree);
    return tree;
  }

  function contentOf(node: Exclude<ParsedNode, Alias>): Tree['value'] {
    if (isScalar(node)) return node.type === 'PLAIN' && NULL.test(node.source) ? null : String(node.source);
    if (isMap(node)) return fieldsOf(node);
    return node.items.map((item) => treeOf(item, lineAt(item.range?.[0] ?? node.range[0])));
  }

  function fieldsOf({ items, range }: YAMLMap.Parsed): Map<string, Tree> {
    const fields = new Map<string, Tree>();
    for (const { key, value } of items) {
      const line = lineAt(key?.range[0] ?? range[0]);
      if (!isScalar(key)) throw new FileError(line, '', 'A key must be plain text');
      const name = String(key.source);
      const first = fields.get(name);
      if (first) throw new FileError(line, name, `is given twice: it is on line ${first.line} too`);
      fields.set(name, treeOf(value, line));
    }
    const merged = fields.get('<<');
    fields.delete('<<');
    if (merged) merge(fields, merged);
    return fields;
  }

  /** `<<: *defaults`. The map's own fields win, and then those of the earliest alias. */
  function merge(fields: Map<string, Tree>, merged: Tree): void {
    mergedValues += merged.size;
    checkSize(mergedValues, merged.line);
    for (const { value } of Array.isArray(merged.value) ? merged.value : [merged]) {
      if (!(value instanceof Map))
        throw new FileError(merged.line, '<<', 'must be an alias of a map, or a list of them');
      for (const [name, field] of value) if (!fields.has(name)) fields.set(name, field);
    }
  }

  return treeOf(document.contents, 1);
}

function checkSize(values: number, line: number): void {
  if (values > MAX_VALUES) throw new FileError(line, '', `Aliases multiply the file to over ${MAX_VALUES} values`);
}

/** Old Mac line ends, and the no-break spaces that a copy from a web page has in indentation and after a key. */
function cleaned(text: string): string {
  if (text.includes('\0')) throw new FileError(1, '', 'The file is not readable text: save it as UTF-8');
  return text.replace(/\r\n?/g, '\n').replace(/(^|[:,{[-])[ \u00a0]+/gm, (gap) => gap.replaceAll('\u00a0', ' '));
}

/** The line of a dotted path, or of as much of it as is in the file. A name may hold dots itself. */
export function lineOf({ line, value }: Tree, path: string): number {
  if (!(value instanceof Map)) return line;
  const matches = [...value.keys()].filter((name) => `${path}.`.startsWith(`${name}.`));
  const [name] = matches.sort((a, b) => b.length - a.length);
  return name === undefined ? line : lineOf(value.get(name) as Tree, path.slice(name.length + 1));
}
