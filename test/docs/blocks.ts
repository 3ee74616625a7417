import { readdirSync, readFileSync } from 'node:fs';

export const root = new URL('../../', import.meta.url);

export const pages = [
  'README.md',
  'examples/README.md',
  ...readdirSync(new URL('docs', root)).map((file) => `docs/${file}`),
].filter((page) => page.endsWith('.md'));

export const readPage = (page) => readFileSync(new URL(page, root), 'utf8');

/** The TypeScript blocks of a page, each with the line it starts on. */
export function blocksOf(page) {
  const text = readPage(page);
  return [...text.matchAll(/^ *```(?:ts|typescript)\n(.*?)^ *```/gms)].map(({ 1: code, index }) => ({
    code,
    line: text.slice(0, index).split('\n').length,
  }));
}
