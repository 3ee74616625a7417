import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { runDir } from '../support/redis.js';
import { blocksOf, pages, readPage, root } from './blocks.js';
import { otherStatements, promises } from './promises.js';

const pathOf = (file) => fileURLToPath(new URL(file, root));

test('every TypeScript example compiles', { timeout: 120_000 }, () => {
  const dir = mkdtempSync(join(runDir(), 'docs-'));
  const blocks = pages.flatMap((page) => blocksOf(page).map((block) => ({ page, ...block })));
  for (const { page, line, code } of blocks) {
    writeFileSync(join(dir, `${page.replaceAll('/', '-')}-${line}.ts`), `${code}\nexport {};\n`);
  }
  // Examples may use the client without declaring it.
  writeFileSync(join(dir, 'gear.d.ts'), "declare const gear: import('switchgear').Switchgear;\n");
  const compilerOptions = { noEmit: true, declaration: false, rootDir: pathOf('.') };
  writeFileSync(
    join(dir, 'tsconfig.json'),
    JSON.stringify({ extends: pathOf('tsconfig.json'), compilerOptions, include: ['.'], exclude: [] }),
  );
  const { stdout, status } = spawnSync(pathOf('node_modules/.bin/tsc'), ['-p', dir], { encoding: 'utf8' });
  expect(blocks.length).toBeGreaterThan(30);
  expect([stdout, status]).toEqual(['', 0]);
});

test('every link between pages leads to a file and a heading', () => {
  const anchor = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  const leadsNowhere = (page, link) => {
    const target = new URL(link, new URL(page, root));
    if (target.protocol !== 'file:') return false;
    if (!existsSync(target)) return true;
    return (
      target.hash !== '' &&
      ![...readPage(target).matchAll(/^#+ (.*)/gm)].some((match) => `#${anchor(match[1])}` === target.hash)
    );
  };
  const links = pages.flatMap((page) =>
    [...readPage(page).matchAll(/\]\(([^)\s]+)\)/g)].map((match) => [page, match[1]]),
  );
  expect(links.length).toBeGreaterThan(30);
  expect(links.filter(([page, link]) => leadsNowhere(page, link))).toEqual([]);
});

test('every promise in the guarantees has tests, and they exist', () => {
  const promised = [...readPage('docs/guarantees.md').matchAll(/^- \*\*(.+?)[.,]?\*\*/gm)].map((match) => match[1]);
  expect(promised.toSorted()).toEqual(Object.keys(promises).toSorted());
  const cited = Object.values({ ...promises, ...otherStatements });
  expect(cited.filter((tests) => tests.length === 0)).toEqual([]);
  const exists = ([file, title]) => readPage(`test/${file}.test.ts`).includes(title);
  expect(cited.flat().filter((citation) => !exists(citation))).toEqual([]);
});

test.each(['breaker', 'limiter', 'bulkhead', 'retry'])('the page on %s keeps to the outline of a policy', (policy) => {
  const outline = ['Use', 'Options', 'Choosing values', 'Mistakes to avoid'];
  const headings = [...readPage(`docs/${policy}.md`).matchAll(/^## (.*)/gm)].map((match) => match[1]);
  expect(headings.filter((heading) => outline.includes(heading))).toEqual(outline);
});
