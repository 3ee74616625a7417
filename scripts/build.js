import { chmodSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { generate, readJson, root, runNode } from './lib/project.js';

generate();
rmSync(join(root, 'dist'), { recursive: true, force: true });
runNode(join('node_modules/typescript', readJson('node_modules/typescript/package.json').bin.tsc));
for (const bin of Object.values(readJson('package.json').bin)) chmodSync(join(root, bin), 0o755);
