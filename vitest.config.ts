import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import tsconfig from './tsconfig.json' with { type: 'json' };

const alias = Object.entries(tsconfig.compilerOptions.paths).map(([name, [path]]) => ({
  find: new RegExp(`^${name}$`),
  replacement: fileURLToPath(new URL(path, import.meta.url)),
}));

const QUICK_FOLDERS = /^test\/(breaker|bulkhead|composition|limiter|lua|policies)\/[^/]+$/;
/** A file that names one of these starts servers or processes, waits for outages, or tries random cases. */
const SLOW_TOOLS = /support\/(own|process|proxy|sentinel)|startRedis|startCluster|child_process|fast-check/;
/** A file that names one of these changes what its whole process sees, so it gets a process of its own. */
const PROCESS_WIDE =
  /vi\.(mock|stub|useFakeTimers|resetModules)|globalThis|process\.(env|chdir)|switchgear\/otel|node-server|frameworks\.js/;

const files = readdirSync(join(import.meta.dirname, 'test'), { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.test.ts'))
  .map((file) => ({ path: `test/${file}`, text: readFileSync(join(import.meta.dirname, 'test', file), 'utf8') }));

export default defineConfig(({ mode }) => {
  const chosen = files.filter(
    ({ path, text }) => mode !== 'quick' || (QUICK_FOLDERS.test(path) && !SLOW_TOOLS.test(text)),
  );
  // Loading the modules anew for each file would take a quarter of the run.
  const projects = [false, true].map((isolate) => ({
    resolve: { alias },
    test: {
      name: isolate ? 'isolated' : 'shared',
      include: chosen.filter(({ text }) => PROCESS_WIDE.test(text) === isolate).map(({ path }) => path),
      isolate,
      // TypeBox has some 250 modules, which load sooner as one bundle.
      deps: {
        optimizer: {
          ssr: { enabled: true, include: ['@sinclair/typebox', '@sinclair/typebox/errors', '@sinclair/typebox/value'] },
        },
      },
      testTimeout: 30_000,
      hookTimeout: 60_000,
      expect: { poll: { timeout: 20_000, interval: 10 } },
    },
  }));
  // Much of a test's time is spent waiting on servers, so there are more workers than cores.
  const maxWorkers = availableParallelism() + 1;
  return { test: { globalSetup: 'test/support/global-setup.ts', maxWorkers, projects } };
});
