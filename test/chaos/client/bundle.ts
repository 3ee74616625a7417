import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const entry = (path: string) => fileURLToPath(new URL(`../../../${path}.ts`, import.meta.url));

/** The client program and this checkout's SDK as one file, so that a replacement starts quickly. */
export async function bundleClient() {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL('main.ts', import.meta.url))],
    write: false,
    bundle: true,
    platform: 'node',
    format: 'esm',
    target: 'node20',
    alias: { switchgear: entry('client/index'), 'switchgear/admin': entry('server/admin/index') },
    banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  });
  return outputFiles.map(({ text }) => text).join('');
}
