// Lines and tables for a terminal. Users' text is escaped on its way in, so that the terminal never obeys it.
import { styleText } from 'node:util';
import stringWidth from 'string-width';

type Style = 'bold' | 'dim' | 'red' | 'yellow' | 'green';

/** Whatever could move the cursor, start a line, reorder its neighbours or hide. Joiners stay, as emoji need them. */
const ACTIVE = /(?![\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
const SHORT_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

/** As JSON would spell it, so that escaping JSON text leaves its value the same. */
function escaped(character: string): string {
  const units = character.split('').map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return SHORT_ESCAPES[character] ?? units.join('');
}

/** Text that a terminal shows and never obeys. */
export function inert(text: string): string {
  return text.replace(ACTIVE, escaped);
}

/** JSON text with the same value, in ASCII. */
export function ascii(json: string): string {
  return json.replace(/[^ -~]/g, escaped);
}

/** Output. Only this class makes it, and always from inert text, so nothing printed can skip the escaping. */
export class Line {
  private constructor(readonly printable: string) {}

  static of(...parts: Part[]): Line {
    return new Line(parts.map((part) => (part instanceof Line ? part.printable : inert(String(part || '')))).join(''));
  }

  /** Plain unless standard output is a terminal that wants colour. */
  static styled(style: Style, part: Part): Line {
    const { printable } = Line.of(part);
    return new Line(process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, printable) : printable);
  }
}

/** Anything falsy is left out. */
export type Part = Line | string | false | null | undefined;

export const styled = Line.styled;

export function joined(parts: readonly Part[], separator = ', '): Line {
  return Line.of(
    ...parts
      .filter((part) => Line.of(part).printable)
      .flatMap((part, index) => (index === 0 ? [part] : [separator, part])),
  );
}

export function quoted(text: string): string {
  return JSON.stringify(text);
}

/** A word as it would be typed in a shell. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** In UTC, to compare with logs. */
export function timestamp(epochMs: number): string {
  return `${new Date(epochMs).toISOString().slice(0, 19)}Z`;
}

const GAP = 2;
/** A longer cell pushes along its own row only. */
const MAX_COLUMN_WIDTH = 64;

/** Rows with their columns lined up. A row's last cell is never padded or cut. */
function columns(rows: readonly Part[][]): Line[] {
  const cells = rows.map((row) => row.map((part) => Line.of(part)));
  const widthOf = (cell?: Line): number => stringWidth(cell?.printable ?? '');
  const widths: number[] = [];
  for (const row of cells) {
    while (row.at(-1)?.printable === '') row.pop();
    for (const [column, cell] of row.slice(0, -1).entries()) {
      widths[column] = Math.max(widths[column] ?? 0, Math.min(widthOf(cell), MAX_COLUMN_WIDTH));
    }
  }
  const padding = (cell: Line, column: number): string =>
    ' '.repeat(Math.max(0, (widths[column] ?? 0) - widthOf(cell)) + GAP);
  return cells.map((row) =>
    Line.of(...row.flatMap((cell, column) => [cell, column < row.length - 1 && padding(cell, column)])),
  );
}

/** A heading for each column and a row for each item. Columns with nothing in them are left out. */
export function table<Item>(items: readonly Item[], spec: Record<string, (item: Item) => Part>, empty = ''): Line[] {
  if (items.length === 0) return empty ? [Line.of(empty)] : [];
  const filled = Object.entries(spec)
    .map(([heading, cell]) => ({ heading, cells: items.map((item) => Line.of(cell(item))) }))
    .filter(({ cells }) => cells.some(({ printable }) => printable !== ''));
  const headings = filled.map(({ heading }) => styled('dim', heading));
  return columns([headings, ...items.map((_, row) => filled.map(({ cells }) => cells[row]))]);
}

/** Labelled values, leaving out those that are empty. */
export function facts(values: Record<string, Part>): Line[] {
  const present = Object.entries(values).filter(([, value]) => Line.of(value).printable !== '');
  return columns(present.map(([label, value]) => [styled('dim', label), value]));
}

/** The blocks that have any lines, with a blank line between them. */
export function sections(...blocks: (readonly Part[])[]): Part[] {
  return blocks.filter((block) => block.length > 0).flatMap((block, index) => (index === 0 ? block : ['', ...block]));
}
