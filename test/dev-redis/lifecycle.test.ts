import { existsSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startDevRedis, startThrowawayRedis } from '../../server/dev-redis/index.js';
import { rawRedis } from '../support/gear.js';
import { reservePort } from '../support/ports.js';
import { isRunning, spawnWorker } from '../support/process.js';
import { startRedis } from '../support/redis.js';
import type { Owner } from './owner.worker.js';
import { scratchDir } from './scratch.js';

async function freshOptions() {
  const { port, release } = await reservePort();
  onTestFinished(release);
  return { dataDir: join(scratchDir(), 'data'), port };
}

async function start(options) {
  const redis = await startDevRedis(options);
  onTestFinished(redis.stop);
  return redis;
}

const spawnOwner = () => spawnWorker<Owner>(new URL('./owner.worker.ts', import.meta.url));
const setting = async (url, name) => (await rawRedis(url).config('GET', name))[1];

test('it listens on loopback, with AOF and no eviction, in a folder that git ignores', async () => {
  const options = await freshOptions();
  const { url } = await start(options);

  expect(url).toBe(`redis://127.0.0.1:${options.port}`);
  expect(await setting(url, 'bind')).toBe('127.0.0.1');
  expect(await setting(url, 'appendonly')).toBe('yes');
  expect(await setting(url, 'maxmemory-policy')).toBe('noeviction');
  expect(readFileSync(join(options.dataDir, '.gitignore'), 'utf8')).toBe('*\n');
});

test('a restart keeps the data and the URL', async () => {
  const options = await freshOptions();
  const first = await start(options);
  await rawRedis(first.url).set('hold', 'open');
  await first.stop();

  const second = await start(options);
  expect(second.url).toBe(first.url);
  expect(await rawRedis(second.url).get('hold')).toBe('open');
});

test('a server that already has the port is left alone', async () => {
  const other = await startRedis();
  onTestFinished(other.close);
  const { url } = await start({ dataDir: scratchDir(), port: other.port });
  await rawRedis(url).set('mine', 'yes');

  expect(await other.command('DBSIZE')).toBe(0);
});

test('a data directory in use is refused, naming its owner', async () => {
  const options = await freshOptions();
  const owner = await spawnOwner();
  const { url } = await owner.call('start', options);

  await expect(start(options)).rejects.toThrow(`Another server (process ${owner.pid}) is using ${options.dataDir}`);
  await expect(owner.call('start', options)).rejects.toThrow('Another server');
  expect(await rawRedis(url).ping()).toBe('PONG');
});

test('it stops when its owner is killed, and the next owner finds the data', async () => {
  const options = await freshOptions();
  const owner = await spawnOwner();
  const { url, pid } = await owner.call('start', options);
  await rawRedis(url).set('hold', 'open');
  owner.kill();
  await owner.exited;
  await expect.poll(() => isRunning(pid)).toBe(false);

  expect(await rawRedis((await start(options)).url).get('hold')).toBe('open');
});

test('a lock from before the last boot is ignored, even if its process id is in use again', async () => {
  const options = { ...(await freshOptions()), dataDir: scratchDir() };
  const lock = join(options.dataDir, 'owner.pid');
  writeFileSync(lock, String(process.ppid));
  utimesSync(lock, 1, 1);

  expect(await rawRedis((await start(options)).url).ping()).toBe('PONG');
});

test('a throwaway server persists nothing and leaves nothing', async () => {
  const redis = await startThrowawayRedis();
  onTestFinished(redis.stop);
  expect(await setting(redis.url, 'appendonly')).toBe('no');
  const dir = await setting(redis.url, 'dir');
  await redis.stop();

  expect(isRunning(redis.pid)).toBe(false);
  expect(existsSync(dir)).toBe(false);
});

test('a server that cannot start is reported in its own words', async () => {
  await expect(startThrowawayRedis({ args: ['--no-such-setting', '1'] })).rejects.toThrow(/no-such-setting/);
});
