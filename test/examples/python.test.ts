import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { upstream } from '../../client/integrations/upstream/index.js';
import { findProgram } from '../../server/dev-redis/find.js';
import { send, startSidecar } from '../sidecar/support.js';
import { connect } from '../support/gear.js';
import { until } from '../support/until.js';

const example = new URL('../../examples/python/', import.meta.url);

test('the Python service shares a limit, a bulkhead and a circuit through the sidecar', async ({ skip }) => {
  if (!findProgram(['python3'])) {
    console.warn('Skipped the Python example: python3 is not installed.');
    skip();
  }
  let [isDown, calls] = [false, 0];
  const catalog = createServer(({ url }, response) => {
    calls++;
    response.writeHead(isDown ? 503 : 200).end(JSON.stringify({ url }));
  });
  await once(catalog.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => catalog.close().closeAllConnections());
  const catalogUrl = `http://127.0.0.1:${catalog.address().port}`;
  const file = readFileSync(new URL('switchgear.yaml', example), 'utf8');
  const sidecar = await startSidecar(file.replace('http://127.0.0.1:4000', catalogUrl).replace('1m', '1d'));

  const env = { ...process.env, PORT: '0', SIDECAR_PORT: new URL(sidecar.url).port };
  const python = spawn('python3', ['-I', '-S', 'service.py'], {
    cwd: example,
    env,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  onTestFinished(() => void python.kill());
  const [line] = await once(createInterface(python.stdout), 'line');
  const get = (path, user = 'ann') => send(line.split(' ').at(-1), path, { headers: { 'x-user': user } });

  expect(await get('/products/lamp')).toMatchObject({ status: 200, body: { url: '/v1/products/lamp' } });
  await sidecar.post('/v1/limiters/api/take', { subject: 'bob', cost: 100 });
  expect(await get('/products/lamp', 'bob')).toMatchObject({
    status: 429,
    headers: { 'retry-after': expect.any(String) },
  });

  const acquire = () => sidecar.post('/v1/bulkheads/exports/acquire');
  const { permit } = (await acquire()).body;
  expect(await get('/export')).toMatchObject({ status: 503, body: { error: 'BULKHEAD_FULL' } });
  await sidecar.post(`/v1/permits/${permit}/release`);
  expect(await get('/export')).toMatchObject({ status: 200, body: { pages: 10 } });
  expect((await acquire()).status).toBe(200);

  isDown = true;
  await until(async () => (await get('/products/lamp')).body.error === 'CIRCUIT_OPEN', 'the circuit to open');
  const callsBefore = calls;
  const fromNode = upstream(await connect({ namespace: sidecar.namespace }), 'catalog');
  await expect(fromNode(catalogUrl)).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
  expect(calls).toBe(callsBefore);
});
