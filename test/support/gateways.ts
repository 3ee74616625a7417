// Runs a real gateway with its configuration from deploy/, on loopback, for tests and benchmarks.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findProgram } from '../../server/dev-redis/find.js';
import { endWithThisProcess } from '../../server/dev-redis/watchdog.js';
import { reservePort } from './ports.js';
import { until } from './until.js';

const inRoot = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const NGINX_TEMPORARY = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${use};`);

/** `complete` makes a whole configuration of the file. None of them calls home, or has an admin endpoint. */
const GATEWAYS = {
  nginx: {
    file: 'nginx.conf',
    complete: (text: string, port: number) =>
      `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
       http { access_log off; ${NGINX_TEMPORARY.join(' ')}\n${text.replace('listen 8080', `listen 127.0.0.1:${port}`)} }`,
    args: (dir: string) => ['-p', dir, '-c', 'nginx.conf'],
  },
  traefik: {
    file: 'traefik-routes.yml',
    complete: (text: string) => text,
    args: (_dir: string, port: number) => [
      `--entryPoints.web.address=127.0.0.1:${port}`,
      '--providers.file.filename=traefik-routes.yml',
      '--global.checkNewVersion=false',
      '--global.sendAnonymousUsage=false',
    ],
  },
  caddy: {
    file: 'Caddyfile',
    complete: (text: string, port: number) =>
      `{\nadmin off\nauto_https off\npersist_config off\ndefault_bind 127.0.0.1\n}\n${text.replace(':8080 {', `:${port} {`)}`,
    args: () => ['run', '--config', 'Caddyfile'],
  },
};

export type Gateway = keyof typeof GATEWAYS;

/** `.ci/run` installs Traefik and Caddy in .switchgear/gateways. */
export const findGateway = (name: Gateway) =>
  findProgram([name], `${process.env.PATH}:/usr/sbin:${inRoot('.switchgear/gateways/bin')}`);

interface GatewayOptions {
  /** The URL of the sidecar. */
  sidecar: string;
  /** The URL of the service behind the gateway. */
  service: string;
  edit?: (configuration: string) => string;
  atEnd(end: () => Promise<void>): void;
}

/** Resolves to the gateway's URL, once it routes requests. */
export async function startGateway(name: Gateway, { sidecar, service, edit = String, atEnd }: GatewayOptions) {
  const { file, complete, args } = GATEWAYS[name];
  const [dir, { port, release }] = await Promise.all([mkdtemp(join(tmpdir(), `${name}-`)), reservePort()]);
  const text = edit(await readFile(inRoot(`deploy/${file}`), 'utf8')).replace(
    /127\.0\.0\.1:(7422|3000)/g,
    (_, usual) => {
      return new URL(usual === '7422' ? sidecar : service).host;
    },
  );
  await writeFile(join(dir, file), complete(text, port));
  const child = spawn(findGateway(name) as string, args(dir, port), { cwd: dir, env: { HOME: dir } });
  endWithThisProcess(child, { signal: 'SIGKILL' });
  const closed = once(child, 'close');
  atEnd(async () => {
    child.kill('SIGKILL');
    await closed;
    release();
    await rm(dir, { recursive: true });
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      output += chunk;
    });
  }

  const url = `http://127.0.0.1:${port}`;
  // Traefik listens before it has read its routes.
  const isRouting = async () => (await fetch(url, { method: 'HEAD' })).status !== 404;
  await until(() => child.exitCode !== null || isRouting(), `${name} to start`);
  if (child.exitCode !== null) throw new Error(`${name} exited\n${output}`);
  return url;
}
