// Expands the includes of every script under lua/ into one TypeScript module, so nothing reads .lua at run time.
// A script is a file that returns a reply; every other file is only ever included.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { writeAtomically } from './lib/project.js';

const luaDir = fileURLToPath(new URL('../lua', import.meta.url));

/** @type {(file: string) => string} */
const read = (file) => readFileSync(join(luaDir, file), 'utf8');

/** @type {(file: string, included: Set<string>) => string[]} */
function expand(file, included) {
  if (included.has(file)) return [];
  included.add(file);
  return read(file)
    .split('\n')
    .map((line) => line.trim())
    .flatMap((line) => {
      const include = /^--#include (\S+)$/.exec(line);
      if (include) return expand(`${include[1]}.lua`, included);
      return line === '' || line.startsWith('--') ? [] : [line];
    });
}

const entries = readdirSync(luaDir, { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.lua') && /^return /m.test(read(file)))
  .sort()
  .map((file, id) => {
    const name = file.slice(0, -'.lua'.length).replace(/\W(\w)/g, (_, letter) => letter.toUpperCase());
    const source = expand(file, new Set()).join('\n');
    return `  ${name}: ${JSON.stringify({ id, name, sha: createHash('sha1').update(source).digest('hex'), source })},`;
  });

writeAtomically(
  'client/redis/scripts.generated.ts',
  `// Generated from lua/ by scripts/build-lua.js.\nexport const scripts = {\n${entries.join('\n')}\n};\n`,
);
