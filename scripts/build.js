// Compiles everything to ES modules in dist/, and the entry points to CommonJS in dist/cjs/ as well. Nothing is bundled,
// so the entry points of one format share their modules.
import { chmodSync, cpSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { generate, readJson, root, runNode } from './lib/project.js';

generate();
rmSync(join(root, 'dist'), { recursive: true, force: true });
const tsc = join('node_modules/typescript', readJson('node_modules/typescript/package.json').bin.tsc);
runNode(tsc);
runNode(tsc, '-p', 'tsconfig.cjs.json');
// The declarations are the same text in both formats. The package.json beside them says which format they describe.
for (const folder of readJson('tsconfig.cjs.json').include) {
  const filter = (path) => !path.endsWith('.js');
  cpSync(join(root, 'dist', folder), join(root, 'dist/cjs', folder), { recursive: true, filter });
}
writeFileSync(join(root, 'dist/cjs/package.json'), '{ "type": "commonjs" }\n');
const { policyFileSchema } = await import('../dist/server/config/sections.js');
writeFileSync(join(root, 'dist/switchgear.schema.json'), `${JSON.stringify(policyFileSchema(), null, 2)}\n`);
for (const bin of Object.values(readJson('package.json').bin)) chmodSync(join(root, bin), 0o755);
