import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import tsconfig from '../../tsconfig.json' with { type: 'json' };

test.each(Object.entries(tsconfig.compilerOptions.paths))('%s is published in both formats', (name, [source]) => {
  const path = name.replace('switchgear', '.');
  const module = source.replace(/^\.\/|\.ts$/g, '');
  expect(Object.entries(manifest.exports[path])).toEqual([
    ['require', `./dist/cjs/${module}.js`],
    ['default', `./dist/${module}.js`],
  ]);
  // Before version 6, TypeScript does not read `exports` under `module: commonjs`.
  const types = path === '.' ? [manifest.types] : manifest.typesVersions['*'][path.slice(2)];
  expect(types).toEqual([`./dist/cjs/${module}.d.ts`]);
});
