import { readdirSync, readFileSync } from 'node:fs';
import { Cluster, Redis } from 'ioredis';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { allowConcurrentTests } from '../support/concurrent.js';
import { connect } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { oneShardCluster } from './managed/stand-ins.js';
import { open, startTraffic, yearly } from './traffic.js';

allowConcurrentTests();

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
/** The rules that the manual tells operators to paste, after the user's name and password. */
const documentedRules = () =>
  /ACL SETUSER switchgear on >\S+([^`]*)/.exec(read('docs/redis.md'))[1].trim().split(/\s+/);

async function withUser(rules) {
  const redis = await ownRedis();
  await redis.command('ACL', 'SETUSER', 'switchgear', 'on', '>p@ss/w:rd', ...rules);
  return { redis, url: redis.url.replace('//', `//switchgear:${encodeURIComponent('p@ss/w:rd')}@`) };
}

test.concurrent('the documented ACL names every command that a script calls', () => {
  const files = readdirSync(new URL('../../lua', import.meta.url), { recursive: true }).filter((file) =>
    file.endsWith('.lua'),
  );
  const calls = files.flatMap((file) => [...read(`lua/${file}`).matchAll(/'([A-Z]{3,})'/g)].map((match) => match[1]));
  const options = ['LIMIT', 'PXAT', 'COUNT', 'WITHSCORES', 'MAXLEN', 'BYSCORE', 'BYLEX', 'REV'];
  const commands = new Set(calls.filter((word) => !options.includes(word)).map((word) => `+${word.toLowerCase()}`));
  expect(commands.size).toBeGreaterThan(20);
  expect([...commands].filter((command) => !documentedRules().includes(command))).toEqual([]);
});

test.concurrent('a user with only the documented permissions runs traffic and operator actions, and is refused nothing', async () => {
  const { redis, url } = await withUser(documentedRules());
  const traffic = await startTraffic({ redis: `${url}/3`, namespace: 'sg' });
  const admin = createAdmin(traffic.replicas[0].gear);
  await admin.limiters.ban('quota', 'abuser', { forMs: 1000 });
  await admin.bulkheads.patch('slots', { options: { maxQueue: 50 } });
  await Promise.all([admin.breakers.list(), admin.limiters.overrides('quota'), admin.audit(), admin.replicas()]);
  await traffic.finish({ outages: 0 });
  expect(await redis.command('ACL', 'LOG')).toEqual([]);
});

test.concurrent("the documented permissions are enough for a Cluster, and for an application's client that has a name", async () => {
  const redis = await oneShardCluster();
  await redis.command('ACL', 'SETUSER', 'switchgear', 'on', '>secret', ...documentedRules());
  const address = { host: '127.0.0.1', port: redis.port };
  const settings = { username: 'switchgear', password: 'secret', connectionName: 'app', lazyConnect: true };
  for (const client of [
    new Redis({ ...address, ...settings }),
    new Cluster([address], { redisOptions: settings, lazyConnect: true }),
    `redis+cluster://switchgear:secret@127.0.0.1:${redis.port}`,
  ]) {
    const gear = await connect({ redis: client, namespace: 'sg' });
    expect(await gear.limiter('api', yearly(5)).take('user')).toMatchObject({ degraded: false });
  }
  expect(await redis.command('ACL', 'LOG')).toEqual([]);
});

test.concurrent.each([
  ['a wrong password', (url) => url.replace('w%3Ard', 'hunter2'), [], /WRONGPASS/],
  ['a user who may not run scripts', (url) => url, ['-eval', '-evalsha'], /NOPERM/],
  ['a user who may not read the time', (url) => url, ['-time'], /can't run|ACL failure|no permissions/],
])('%s rejects ready() and is logged as that, while calls are still answered', async (_, spoil, withheld, cause) => {
  const { url } = await withUser([...documentedRules(), ...withheld]);
  const { gear, lines } = open({ redis: spoil(url), namespace: 'sg' });
  const error = await gear.ready().catch((thrown) => thrown);
  expect(error).toMatchObject({ name: 'ConfigError', field: 'redis', message: expect.stringMatching(cause) });
  expect(await gear.limiter('api', yearly(1)).take('user')).toMatchObject({ allowed: true, degraded: true });
  expect(lines.join()).toMatch(/check its credentials and ACL/);
  expect(lines.join() + error.message).not.toMatch(/hunter2|p@ss|p%40ss/);
});

test.concurrent('a user who may not use the channel still shares everything, with a warning', async () => {
  const { url } = await withUser([...documentedRules(), 'resetchannels']);
  const { gear, lines } = open({ redis: url, namespace: 'sg' });
  const breaker = gear.breaker('payments');
  await gear.ready();
  await createAdmin(gear).breakers.trip('payments');
  expect(await breaker.status()).toMatchObject({ state: 'open', degraded: false });
  expect(lines.join()).toContain('CHANNEL_DENIED');
});
