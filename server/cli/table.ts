import stringWidth from 'string-width';
import { Line, type Part, styled } from './text.js';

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
