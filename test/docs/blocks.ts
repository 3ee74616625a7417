import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runDir } from '../support/redis.js';

export const root = new URL('../../', import.meta.url);

export const pages = [
  'README.md',
  'CHANGELOG.md',
  'examples/README.md',
  ...readdirSync(new URL('docs', root), { recursive: true }).map((file) => `docs/${file}`),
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

/** Runs code as a module of its own, and gives its exports. */
export function run(code) {
  const file = join(runDir(), `block-${randomUUID()}.ts`);
  writeFileSync(file, code);
  return import(file);
}

/** Runs every block of a page, and gives all that they export. */
export async function exportsOf(page) {
  return Object.assign({}, ...(await Promise.all(blocksOf(page).map(({ code }) => run(code)))));
}
