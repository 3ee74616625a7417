import { beforeAll, expect, test } from 'vitest';
import { allowConcurrentTests } from '../../support/concurrent.js';
import { forkWorker } from '../../support/fork.js';
import { uniqueNamespace } from '../../support/gear.js';
import { bundle } from '../../support/process.js';
import { certificateFor } from './certificate.js';
import { clusterPorts, ownGateway, sentinelPorts, singlePorts } from './stand-ins.js';

allowConcurrentTests();

let certificates: Record<string, ReturnType<typeof certificateFor>>;
/** By the certificate that each trusts. A process reads that once, as it starts. */
const workers = new Map();
beforeAll(async () => {
  certificates = { localhost: certificateFor('DNS:localhost'), other: certificateFor('DNS:other.test') };
  const file = await bundle(new URL('connect.worker.ts', import.meta.url));
  const endings = [];
  const atEnd = (end) => endings.push(end);
  for (const trusted of [certificates.localhost, certificates.other, undefined]) {
    workers.set(trusted, await forkWorker(file, null, { env: { NODE_EXTRA_CA_CERTS: trusted?.file }, atEnd }));
  }
  return () => Promise.all(endings.map((end) => end()));
});

async function takeOrReason(url, targets, { trusted = true, ...options }) {
  const gateway = await ownGateway(await targets(), options);
  const worker = workers.get(trusted ? options.tls : undefined);
  const redis = url.replace('PORT', gateway.ports[0]);
  const result = await worker.call('takeOrReason', { redis, namespace: uniqueNamespace() });
  // Node prints a warning if an address is sent as the server name.
  expect(worker.output).toBe('');
  return result;
}

test.concurrent.each([
  ['one server', 'rediss://localhost:PORT', singlePorts, false],
  ['a Cluster that announces names', 'rediss+cluster://localhost:PORT', clusterPorts, 'localhost'],
  ['a Cluster that announces addresses', 'rediss+cluster://localhost:PORT', clusterPorts, '127.0.0.1'],
  [
    'a Cluster that announces names, found by address',
    'rediss+cluster://127.0.0.1:PORT?servername=localhost',
    clusterPorts,
    'localhost',
  ],
  ['a sentinel that announces names', 'rediss+sentinel://localhost:PORT/main', sentinelPorts, 'localhost'],
  ['a sentinel that announces addresses', 'rediss+sentinel://localhost:PORT/main', sentinelPorts, '127.0.0.1'],
])('a router that needs SNI, with a certificate for its name only: %s', async (_, url, targets, announce) => {
  const options = { tls: certificates.localhost, servername: 'localhost', announce };
  expect(await takeOrReason(url, targets, options)).toBe(20);
});

const deployments = [
  ['one server', 'rediss://127.0.0.1:PORT', singlePorts],
  ['a Cluster', 'rediss+cluster://127.0.0.1:PORT', clusterPorts],
  ['Sentinel', 'rediss+sentinel://127.0.0.1:PORT/main', sentinelPorts],
];

test.concurrent.each(deployments)('a URL sets the server name for %s', async (_, url, targets) => {
  const options = { tls: certificates.other, servername: 'other.test', announce: 'localhost' };
  expect(await takeOrReason(`${url}?servername=other.test`, targets, options)).toBe(20);
});

test.concurrent.each(deployments)(
  'a certificate for another name is refused, as the reason says, by %s',
  async (_, url, targets) => {
    const reason = await takeOrReason(url.replace('127.0.0.1', 'localhost'), targets, { tls: certificates.other });
    expect(reason).toMatch(/does not match certificate's altnames.*other\.test/);
  },
);

test.concurrent.each(deployments)(
  'a certificate that is not trusted is refused, as the reason says, by %s',
  async (_, url, targets) => {
    const options = { tls: certificates.localhost, trusted: false };
    expect(await takeOrReason(url, targets, options)).toMatch(/self.signed certificate/);
  },
);
