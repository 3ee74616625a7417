// Bundles every script under lua/ into one TypeScript module, so nothing reads .lua at run time.
// A script is a file outside lua/lib that no other file requires.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { bundleScript, requiredBy } from './lib/lua.js';
import { writeAtomically } from './lib/project.js';

const luaDir = fileURLToPath(new URL('../lua', import.meta.url));

/** Each file's text, by its name as `require` takes it. */
const files = new Map(
  readdirSync(luaDir, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.lua'))
    .sort()
    .map((file) => [file.slice(0, -'.lua'.length).replace(/[/\\]/g, '.'), readFileSync(join(luaDir, file), 'utf8')]),
);
const modules = new Set([...files.values()].flatMap(requiredBy));

const entries = [...files.keys()]
  .filter((script) => !script.startsWith('lib.') && !modules.has(script))
  .map((script, id) => {
    const name = script.replace(/\W(\w)/g, (_, letter) => letter.toUpperCase());
    const source = bundleScript(script, (file) => files.get(file));
    return `  ${name}: ${JSON.stringify({ id, name, sha: createHash('sha1').update(source).digest('hex'), source })},`;
  });

writeAtomically(
  'client/redis/scripts.generated.ts',
  `// Generated from lua/ by scripts/build-lua.js.\nexport const scripts = {\n${entries.join('\n')}\n};\n`,
);
