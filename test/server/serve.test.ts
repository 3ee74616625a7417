import { mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { runCli } from '../cli/support.js';
import { operatorToken, requester } from '../support/admin.js';
import { poll } from '../support/concurrent.js';
import { connect, sharedStores, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { spawnWorker } from '../support/process.js';
import { redisUrl, runDir, serverBinary } from '../support/redis.js';
import { until } from '../support/until.js';
import type { Replica } from './replica.worker.js';
import type { Server } from './serve.worker.js';
import { FIVE_A_MINUTE, readEvents } from './setup.js';

const UNSET = {
  REDIS_URL: '',
  SWITCHGEAR_TOKENS: '',
  SWITCHGEAR_TOKENS_FILE: '',
  SWITCHGEAR_NAMESPACE: '',
  HOST: '',
  PORT: '0',
};
const SWITCHGEAR_TOKENS = `alice:operator:${operatorToken}`;

async function spawnServer(env: NodeJS.ProcessEnv) {
  const entry = new URL('serve.worker.ts', import.meta.url);
  const child = await spawnWorker<Server>(entry, null, { env: { ...UNSET, SWITCHGEAR_LOG_LEVEL: 'debug', ...env } });
  const printed = (pattern: RegExp) => until(() => pattern.exec(child.output)?.[1], String(pattern));
  async function start(flags = {}) {
    await child.call('start', flags);
    const url = await printed(/Listening at (http:[^"]+)"/);
    return { url, request: requester(url) };
  }
  /** Resolves once the process has exited by itself. */
  function terminate() {
    child.disconnect();
    child.kill('SIGTERM');
    return child.exited;
  }
  return { child, printed, start, terminate };
}

describe.each(sharedStores)('on $name', (store) => {
  test('a trip over HTTP stops every replica, one started afterwards included, and holds until reset', async () => {
    const fleet = { redis: await store.url(), namespace: uniqueNamespace() };
    const spawnReplica = () => spawnWorker<Replica>(new URL('replica.worker.ts', import.meta.url), fleet);
    const server = await spawnServer({
      REDIS_URL: fleet.redis,
      SWITCHGEAR_NAMESPACE: fleet.namespace,
      SWITCHGEAR_TOKENS,
    });
    const [{ request }, ...replicas] = await Promise.all([server.start(), spawnReplica(), spawnReplica()]);
    const answers = () => Promise.all(replicas.map((replica) => replica.call('pay')));
    await Promise.all(replicas.map((replica) => replica.call('ready')));
    expect(await answers()).toEqual(['paid', 'paid']);

    expect((await request('POST', '/v1/breakers/payments/trip')).body.state).toBe('open');
    await poll(answers).toEqual(['CIRCUIT_OPEN', 'CIRCUIT_OPEN']);
    const late = await spawnReplica();
    await late.call('ready');
    replicas.push(late);
    expect(await answers()).toEqual(['CIRCUIT_OPEN', 'CIRCUIT_OPEN', 'CIRCUIT_OPEN']);

    await request('POST', '/v1/breakers/payments/reset');
    await server.terminate();
    await poll(answers).toEqual(['paid', 'paid', 'paid']);
  });
});

test('SIGTERM ends event streams and exits cleanly, and the log holds no secret', async () => {
  const redis = await ownRedis(['--requirepass', 'p@ss/word']);
  const REDIS_URL = `redis://:p%40ss%2Fword@127.0.0.1:${redis.port}/3`;
  const server = await spawnServer({ REDIS_URL, SWITCHGEAR_TOKENS });
  const { url, request } = await server.start({ dev: true });
  const gear = await connect({ redis: REDIS_URL, namespace: 'sg' });
  gear.breaker('payments');
  await gear.ready();
  const { ended } = await readEvents(url);
  expect((await request('POST', '/v1/breakers/payments/trip')).status).toBe(200);
  await request('GET', `/v1/breakers?token=${operatorToken}`, { token: 'mistyped-secret' });

  expect(await server.terminate()).toEqual({ code: 0, signal: null });
  await ended;
  expect(server.child.output).toMatch(
    /"method":"POST","path":"\/v1\/breakers\/payments\/trip","status":200.*"actor":"alice"/,
  );
  expect(server.child.output).not.toMatch(new RegExp(`${operatorToken}|mistyped-secret|p(@|%40)ss`));
});

test('tokens are rotated through their file, and no mistake in it keeps a removed token alive', async () => {
  const file = join(await mkdtemp(join(runDir(), 'tokens-')), 'tokens');
  await writeFile(file, `${SWITCHGEAR_TOKENS}\nbob:viewer:long-secret-of-bob`);
  const server = await spawnServer({
    REDIS_URL: redisUrl(),
    SWITCHGEAR_NAMESPACE: uniqueNamespace(),
    SWITCHGEAR_TOKENS_FILE: file,
  });
  const { url, request } = await server.start();
  const statusFor = async (token) => (await request('GET', '/v1/breakers', { token })).status;
  const endedFor = [];
  for (const token of [operatorToken, 'long-secret-of-bob']) {
    const stream = await fetch(`${url}/v1/events`, { headers: { authorization: `Bearer ${token}` } });
    const onEnd = () => endedFor.push(token);
    stream.text().then(onEnd, onEnd);
  }

  await writeFile(`${file}.new`, 'alice:operator:new-secret-of-alice\nbob:viewer:long-secret-of-bob');
  await rename(`${file}.new`, file);
  await poll(() => endedFor).toEqual([operatorToken]);
  expect([await statusFor(operatorToken), await statusFor('new-secret-of-alice')]).toEqual([401, 200]);

  await writeFile(file, 'carol:secret-of-carol-1234:operator\nbob:viewer:long-secret-of-bob');
  await poll(() => statusFor('new-secret-of-alice')).toBe(401);
  const { stdout } = await runCli(`"${url}"`, ['status'], '"long-secret-of-bob"');
  expect(stdout).toContain('Skipped in the tokens file: line 1 must have the role viewer or operator.');
  expect(stdout).not.toContain('secret-of');
  // The file has not changed, so only the signal explains another reload.
  const reloads = () => server.child.output.split('"tokens":1,"msg":"Reloaded the tokens"').length - 1;
  await poll(reloads).toBe(1);
  server.child.kill('SIGHUP');
  await poll(reloads).toBe(2);

  expect(endedFor).toEqual([operatorToken]);

  await rm(file);
  await server.printed(/(cannot be read \(ENOENT\))/);
  expect(await statusFor('long-secret-of-bob')).toBe(401);
  await writeFile(file, 'bob:viewer:long-secret-of-bob');
  await poll(() => request('GET', '/v1/whoami', { token: 'long-secret-of-bob' })).toMatchObject({
    body: { name: 'bob', tokenProblems: [] },
  });
  expect(await server.terminate()).toEqual({ code: 0, signal: null });
  expect(server.child.output).not.toContain('secret-of');
});

test('it refuses to start on wrong credentials or a port in use, and exits', async () => {
  const redis = await ownRedis(['--requirepass', 'right']);
  const [denied, clashing] = await Promise.all([
    spawnServer({ REDIS_URL: `redis://:hunter2@127.0.0.1:${redis.port}`, SWITCHGEAR_TOKENS }),
    spawnServer({ REDIS_URL: redisUrl(), SWITCHGEAR_NAMESPACE: uniqueNamespace(), SWITCHGEAR_TOKENS }),
  ]);
  await expect(denied.start()).rejects.toThrow(/^REDIS_URL refuses this client.*WRONGPASS/);
  await expect(clashing.start({ port: redis.port })).rejects.toThrow(`PORT ${redis.port} is in use`);
  for (const { child } of [denied, clashing]) child.disconnect();
  expect(await Promise.all([denied.child.exited, clashing.child.exited])).toMatchObject([{ code: 0 }, { code: 0 }]);
  expect(denied.child.output).not.toContain('hunter2');
});

test('it starts while Redis is down, answers 503, and serves once Redis is back', async () => {
  const redis = await ownRedis();
  await redis.stop();
  const { request } = await (await spawnServer({ REDIS_URL: redis.url, SWITCHGEAR_TOKENS })).start();

  expect((await request('GET', '/healthz')).status).toBe(200);
  for (const route of ['GET /readyz', 'GET /metrics', 'GET /v1/breakers', 'POST /v1/breakers/payments/trip']) {
    const [method, path] = route.split(' ');
    expect(await request(method, path), route).toMatchObject({
      status: 503,
      body: { error: { code: 'STORE_UNAVAILABLE' } },
    });
  }
  await redis.start();
  await poll(() => request('GET', '/readyz')).toMatchObject({ status: 200 });
});

test('--dev supplies a Redis and a token, and what operators set survives a restart of everything', async () => {
  const dir = await mkdtemp(join(runDir(), 'dev-'));
  async function startAll() {
    const server = await spawnServer({ PATH: `${dirname(serverBinary())}:${process.env.PATH}` });
    await server.child.call('chdir', dir);
    await server.start({ dev: true });
    const [url, token, redis] = await Promise.all(
      [/URL +(\S+)\n/, /Token +(\S+)\n/, /Redis +(redis:\S+)\n/].map(server.printed),
    );
    const gear = await connect({ redis, namespace: 'sg' });
    const policies = { breaker: gear.breaker('payments'), api: gear.limiter('api', FIVE_A_MINUTE) };
    await gear.ready();
    const request = (method: string, path: string, body?: object) => requester(url)(method, path, { token, body });
    return { ...policies, request, stop: () => gear.close().then(server.terminate) };
  }

  const before = await startAll();
  await before.request('POST', '/v1/breakers/payments/trip');
  await before.request('PATCH', '/v1/limiters/api/config', { options: { limit: 7 } });
  await before.request('PUT', '/v1/limiters/api/override?subject=vip', { limits: { default: { limit: 99 } } });
  await before.request('PUT', '/v1/limiters/api/ban?subject=bot');
  expect(await before.stop()).toEqual({ code: 0, signal: null });

  const { breaker, api, request, stop } = await startAll();
  await expect(breaker.acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
  expect(await Promise.all(['u', 'vip', 'bot'].map((subject) => api.take(subject)))).toMatchObject([
    { limit: 7 },
    { limit: 99 },
    { reason: 'blocked' },
  ]);
  expect((await request('GET', '/v1/audit')).body.items).toMatchObject(
    ['ban', 'override', 'patch', 'trip'].map((action) => ({ action, actor: 'dev', outcome: 'applied' })),
  );
  await stop();
});
