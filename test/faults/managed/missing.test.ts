import { expect, test } from 'vitest';
import { allowConcurrentTests } from '../../support/concurrent.js';
import { recordEvents } from '../../support/gear.js';
import { ownRedis } from '../../support/own.js';
import { until } from '../../support/until.js';
import { open, yearly } from '../traffic.js';
import { clusterPorts, oneShardCluster, ownGateway, singlePorts } from './stand-ins.js';

allowConcurrentTests();

const without = (...commands) => commands.flatMap((command) => ['--rename-command', command, '']);
const lacking = async (...commands) => (await ownRedis(without(...commands))).url;

/** Scripts may not call SAVE, so Redis refuses it in the words that ElastiCache Serverless is said to use for TIME. */
async function refusingTime() {
  const editRequest = (text) => text.replace(/(?<=['\n])TIME(?=['\r])/g, 'SAVE');
  const editReply = (text) => text.replace(/\bSAVE\b/g, 'TIME');
  const { ports } = await ownGateway([(await ownRedis()).port], { editRequest, editReply });
  return `redis://127.0.0.1:${ports[0]}`;
}

async function reportingOldVersion(scheme, targets) {
  const editReply = (text) =>
    text.replace(/redis_version:\d\.\d+/, (field) => 'redis_version:6.'.padEnd(field.length, '0'));
  const { ports } = await ownGateway(targets, { editReply });
  return `${scheme}://127.0.0.1:${ports[0]}`;
}

function start(redis) {
  const { gear, lines } = open({ redis });
  const warnings = recordEvents(gear, 'warning');
  const warning = (pattern) => until(() => warnings.find(({ message }) => pattern.test(message)), pattern, 5000);
  return { gear, lines, warnings, warning };
}

test.concurrent.each([
  ['refuses TIME in scripts', refusingTime, /\bTIME\b/],
  ['has no TIME', () => lacking('TIME'), /\bTIME\b/],
  ['has no EVAL', () => lacking('EVAL'), /\bEVAL\b/],
  ['has no EVALSHA', () => lacking('EVALSHA'), /\bEVALSHA\b/],
  ['has no HSET', () => lacking('HSET'), /\bHSET\b/],
  ['has no INFO', () => lacking('INFO'), /\bINFO\b/],
  ['has no SELECT', async () => `${await lacking('SELECT')}/3`, /\bSELECT\b/],
  ['has no CLUSTER', async () => (await lacking('CLUSTER')).replace('redis:', 'redis+cluster:'), /\bCLUSTER\b/],
  [
    'is a Cluster with no TIME',
    async () => (await oneShardCluster(without('TIME'))).url.replace('redis:', 'redis+cluster:'),
    /\bTIME\b/,
  ],
  ['is older than 6.2', async () => reportingOldVersion('redis', await singlePorts()), /6\.0.*6\.2/],
  ['is a Cluster older than 6.2', async () => reportingOldVersion('redis+cluster', await clusterPorts()), /6\.0.*6\.2/],
])(
  'a server that %s rejects ready() and warns, naming that, and calls are still answered',
  async (_, server, name) => {
    const { gear, warning } = start(await server());
    const limiter = gear.limiter('api', yearly(1));
    const taken = limiter.take('user');
    await expect(gear.ready()).rejects.toMatchObject({
      name: 'ConfigError',
      field: 'redis',
      message: expect.stringMatching(name),
    });
    await warning(name);
    expect(await taken).toMatchObject({ allowed: true });
    expect(await limiter.take('user')).toMatchObject({ allowed: false });
  },
  10_000,
);

test.concurrent('a command that only one policy needs is named, and the others stay shared', async () => {
  const { gear, warning } = start(await lacking('ZMSCORE'));
  const permit = await gear.bulkhead('slots', { maxConcurrent: 1 }).acquire();
  await permit.release();
  await warning(/\bZMSCORE\b/);
  expect(await gear.limiter('api', yearly(1)).take('user')).toMatchObject({ degraded: false });
});

test.concurrent.each([
  ['has no SUBSCRIBE', () => lacking('SUBSCRIBE'), /subscribe/i],
  ['has no PUBLISH', () => lacking('PUBLISH'), /publish/i],
  [
    'denies PUBLISH',
    async () => {
      const redis = await ownRedis();
      await redis.command('ACL', 'SETUSER', 'default', '-publish');
      return redis.url;
    },
    /publish/i,
  ],
])('a server that %s still shares everything, with a warning that names it', async (_, server, name) => {
  const { gear, warning } = start(await server());
  const slots = gear.bulkhead('slots', { maxConcurrent: 1 });
  await gear.ready();
  expect(await slots.acquire()).toMatchObject({ degraded: false });
  expect(await warning(name)).toMatchObject({ code: 'CHANNEL_DENIED' });
});

// Redis quotes the arguments of a command that it does not know, cut to 128 characters.
test.concurrent.each([
  ['one server', 'redis://user:SECRET@HOST'],
  ['a Cluster', 'redis+cluster://:SECRET@HOST'],
  ['a sentinel', 'redis+sentinel://HOST/main?sentinelPassword=SECRET'],
])('%s with no AUTH is named, and no part of the password is shown', async (_, url) => {
  const { port } = await ownRedis(without('AUTH'));
  const password = encodeURIComponent(`hunter2'\n${'hunter2'.repeat(40)}`);
  const { gear, lines, warnings } = start(url.replace('SECRET', password).replace('HOST', `127.0.0.1:${port}`));
  const outages = recordEvents(gear, 'degraded');
  await gear.limiter('api', yearly(1)).take('user');
  expect(JSON.stringify([lines, warnings, outages])).not.toContain('hunter');
  const error = await gear.ready().catch((thrown) => thrown);
  expect(error).toMatchObject({ name: 'ConfigError', message: expect.stringMatching(/\bAUTH\b/) });
  expect(error.stack).not.toContain('hunter');
});
