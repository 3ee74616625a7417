import { expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../../support/concurrent.js';
import { uniqueNamespace } from '../../support/gear.js';
import { isRunning, spawnWorker } from '../../support/process.js';
import { certificateFor } from './certificate.js';
import { clusterPorts, sentinelPorts, singlePorts } from './stand-ins.js';

allowConcurrentTests();

test.concurrent.each([
  ['one server', 'redis://127.0.0.1:PORT/2', singlePorts],
  ['TLS', 'rediss://127.0.0.1:PORT', singlePorts],
  ['Sentinel', 'redis+sentinel://127.0.0.1:PORT/main', sentinelPorts],
  ['Cluster', 'redis+cluster://127.0.0.1:PORT', clusterPorts],
])('on %s the process exits, at whatever step of connecting or reconnecting close() comes', async (_, url, ports) => {
  const tls = url.startsWith('rediss') ? certificateFor('IP:127.0.0.1') : undefined;
  const env = tls && { NODE_EXTRA_CA_CERTS: tls.file };
  const worker = await spawnWorker(new URL('close.worker.ts', import.meta.url), null, { env });
  const deployment = { url, targets: await ports(), tls, namespace: uniqueNamespace() };
  expect(await worker.call('closeAtEveryStep', deployment)).toBeGreaterThan(10);

  worker.disconnect();
  await poll(() => isRunning(worker.pid), { timeout: 8000, interval: 100 }).toBe(false);
  expect([await worker.exited, worker.output]).toEqual([{ code: 0, signal: null }, '']);
});
