// Bundles server/dashboard/app into one TypeScript module, so the server reads no file and the page needs no CDN.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';
import { root, writeAtomically } from './lib/project.js';

const app = join(root, 'server/dashboard/app');

const { outputFiles, metafile } = await build({
  absWorkingDir: root,
  entryPoints: [
    { in: join(app, 'index.html'), out: 'index' },
    { in: join(app, 'icon.svg'), out: 'icon' },
    { in: join(app, 'main.tsx'), out: 'dashboard' },
    { in: join(app, 'styles/index.css'), out: 'dashboard' },
  ],
  loader: { '.html': 'copy', '.svg': 'copy' },
  target: ['chrome116', 'firefox124', 'safari17.4'],
  format: 'esm',
  outdir: 'assets',
  bundle: true,
  minify: true,
  metafile: true,
  write: false,
});

function licenceOf(folder) {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return readFileSync(join(folder, file), 'utf8').trim();
}

/** The licences of the packages that went into one file, as a comment that is valid in both scripts and styles. */
function notices(file) {
  const inputs = Object.keys(metafile.outputs[`assets/${file}`].inputs);
  const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(input) ?? []));
  return [...folders].map((folder) => `/*! ${basename(folder)}\n${licenceOf(join(root, folder))}\n*/\n`).join('');
}

const assets = outputFiles.map(({ path, text }) => {
  const file = basename(path);
  const body = text + notices(file);
  return { file, etag: `"${createHash('sha256').update(body).digest('base64url')}"`, body };
});

writeAtomically(
  'server/dashboard/assets.generated.ts',
  `// Generated from app/ by scripts/build-dashboard.js.\nexport const assets = ${JSON.stringify(assets, null, 2)};\n`,
);
