// Usage: node scripts/run.js ENTRY [ARGUMENTS]
// Readies a fresh clone, then runs ENTRY in this same process, so signals and the exit status need no forwarding.
// package.json starts it with `exec`, since Debian's shell would otherwise stay in between and swallow signals.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { generate, installDependencies, root } from './lib/project.js';

installDependencies();
generate();

const [node, , entry, ...args] = process.argv;
const path = join(root, entry);
process.argv = [node, path, ...args];
if (entry.endsWith('.ts')) {
  const tsx = import.meta.resolve('tsx');
  await import(tsx);
  // Processes that the entry forks inherit this, and so read TypeScript too.
  process.execArgv.push('--import', tsx);
}
await import(pathToFileURL(path).href);
