import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import type { Echo } from './echo.worker.js';
import { keysOf, rawRedis, uniqueNamespace } from './gear.js';
import { ownRedis } from './own.js';
import { isRunning, spawnWorker } from './process.js';
import { startProxy } from './proxy.js';
import { clusterUrl } from './redis.js';

const spawnEcho = (args?: unknown) => spawnWorker<Echo>(new URL('./echo.worker.ts', import.meta.url), args);

describe('test servers', () => {
  test('a restart keeps the port and what the AOF holds', async () => {
    const redis = await ownRedis(['--appendonly', 'yes']);
    await redis.command('SET', 'kept', 'yes');
    await redis.stop();
    await expect(redis.command('PING')).rejects.toThrow();
    await redis.start();
    expect(await redis.command('GET', 'kept')).toBe('yes');
  });

  test('a frozen server is cleared away when its owner is killed', async () => {
    const worker = await spawnEcho();
    const { pid, dir } = await worker.call('startFrozenRedis');
    worker.kill();
    await expect.poll(() => existsSync(dir)).toBe(false);
    await expect.poll(() => isRunning(pid)).toBe(false);
  });

  test('the shared cluster takes keys of any slot', async () => {
    const [namespace, url] = [uniqueNamespace(), await clusterUrl()];
    const keys = [...'abcdefghij'].map((letter) => `${namespace}:{${letter}}`);
    const cluster = rawRedis(url);
    await Promise.all(keys.map((key) => cluster.set(key, 1)));
    expect(await keysOf(namespace, url)).toEqual(keys);
  });
});

test('a worker returns values and errors, and a call fails when it dies', async () => {
  const worker = await spawnEcho({ n: 1 });
  expect(await worker.call('args')).toEqual({ n: 1 });
  await expect(worker.call('fail')).rejects.toMatchObject({ name: 'ConfigError' });
  const pending = worker.call('hang');
  worker.disconnect();
  expect(await worker.exited).toEqual({ code: 0, signal: null });
  await expect(pending).rejects.toThrow('exited');
});

test('the proxy cuts a connection after its request has run', async () => {
  const key = `${uniqueNamespace()}:n`;
  const proxy = await startProxy();
  const cut = proxy.cutBeforeReply('INCR');
  const reply = rawRedis(proxy.url).incr(key);
  await cut;
  // A plain ioredis client sends the command again.
  expect(await reply).toBe(2);
});

test('the proxy resets a client while its request is in transit, and delivers the request late', async () => {
  const key = `${uniqueNamespace()}:n`;
  const proxy = await startProxy();
  const reset = proxy.resetInTransit('INCR');
  const client = rawRedis(proxy.url);
  const closed = new Promise((resolve) => client.once('close', resolve));
  client.incr(key).catch(() => {});
  const deliver = await reset;
  await closed;
  client.disconnect();
  expect(await rawRedis().get(key)).toBeNull();
  await deliver();
  expect(await rawRedis().get(key)).toBe('1');
});
