import { readFileSync } from 'node:fs';
import { Cluster, Redis } from 'ioredis';
import { expect, test } from 'vitest';
import { allowConcurrentTests, atTestEnd } from '../support/concurrent.js';
import { uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { reservePort } from '../support/ports.js';
import { spawnWorker } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { certificateFor } from './managed/certificate.js';
import { open, startTraffic, yearly } from './traffic.js';

allowConcurrentTests();

const host = '127.0.0.1';
const UNDECRYPTABLE_RECORD = Buffer.concat([Buffer.from([0x17, 3, 3, 0, 32]), Buffer.alloc(32)]);

async function tlsRedis() {
  const { file: cert, keyFile: key } = certificateFor(`IP:${host}`);
  const { port, release } = await reservePort();
  atTestEnd(release);
  const files = ['--tls-cert-file', cert, '--tls-key-file', key];
  await ownRedis(['--tls-port', String(port), ...files, '--tls-auth-clients', 'no']);
  return { port, cert };
}

test.concurrent('TLS, from a URL and from a client, and never to a server that is not trusted', async () => {
  const { port, cert } = await tlsRedis();
  const [url, namespace] = [`rediss://${host}:${port}`, uniqueNamespace()];

  const client = new Redis({ host, port, tls: { ca: readFileSync(cert) }, lazyConnect: true });
  const traffic = await startTraffic({ redis: client, namespace });
  await traffic.finish({ outages: 0 });

  const entry = new URL('../limiter/take.worker.ts', import.meta.url);
  const worker = await spawnWorker(entry, { redis: url, namespace }, { env: { NODE_EXTRA_CA_CERTS: cert } });
  expect(await worker.call('take', 'api', yearly(3), 5)).toBe(3);

  const { gear, lines } = open({ redis: url });
  expect((await gear.limiter('api', yearly(3)).take('user')).degraded).toBe(true);
  expect(lines.join()).toMatch(/self.signed certificate/);
});

test.concurrent.each([
  ['a URL', (port) => `rediss://${host}:${port}`],
  ['a Cluster URL', (port) => `rediss+cluster://${host}:${port}`],
  ['a Sentinel URL', (port) => `rediss+sentinel://${host}:${port}/main`],
  ['a client', (port) => new Redis({ host, port, tls: {}, lazyConnect: true })],
  ['a Cluster client', (port) => new Cluster([{ host, port }], { redisOptions: { tls: {} }, lazyConnect: true })],
  [
    'a Sentinel client',
    (port) => new Redis({ name: 'main', sentinels: [{ host, port }], sentinelTLS: {}, lazyConnect: true }),
  ],
])('a TLS socket that fails twice does not end the process, given %s', async (_, redisAt) => {
  const thrown = [];
  const record = (error) => thrown.push(error.code);
  process.on('uncaughtExceptionMonitor', record);
  atTestEnd(() => void process.off('uncaughtExceptionMonitor', record));

  // The certificate is the first failure, and the record behind it the second.
  const proxy = await startProxy(`rediss://${host}:${(await tlsRedis()).port}`);
  proxy.garble(UNDECRYPTABLE_RECORD);
  open({ redis: redisAt(proxy.port) });
  await until(() => proxy.closedConnections() >= 3, 'three attempts to connect');
  expect(thrown).toEqual([]);
});
