import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { createSwitchgear } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { expect, onTestFinished, test } from 'vitest';
import { uniqueNamespace } from '../support/gear.js';
import { reservePort } from '../support/ports.js';
import { spawnWorker } from '../support/process.js';
import { runDir } from '../support/redis.js';
import { ownRedis, startTraffic, yearly } from './traffic.js';

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
/** The rules that the manual tells operators to paste, after the user's name and password. */
const documentedRules = () =>
  /ACL SETUSER switchgear on >\S+([^`]*)/.exec(read('docs/redis.md'))[1].trim().split(/\s+/);

async function withUser(rules) {
  const redis = await ownRedis();
  await redis.command('ACL', 'SETUSER', 'switchgear', 'on', '>p@ss/w:rd', ...rules);
  return { redis, url: redis.url.replace('//', `//switchgear:${encodeURIComponent('p@ss/w:rd')}@`) };
}

function open(options) {
  const lines = [];
  const log = (fields, message) => lines.push(JSON.stringify([fields, message]));
  const gear = createSwitchgear({
    ...options,
    timeoutMs: 10_000,
    logger: { debug: log, info: log, warn: log, error: log },
  });
  onTestFinished(() => gear.close());
  return { gear, lines };
}

test('the documented ACL names every command that a script calls', () => {
  const files = readdirSync(new URL('../../lua', import.meta.url), { recursive: true }).filter((file) =>
    file.endsWith('.lua'),
  );
  const calls = files.flatMap((file) => [...read(`lua/${file}`).matchAll(/'([A-Z]{3,})'/g)].map((match) => match[1]));
  const options = ['LIMIT', 'PXAT', 'COUNT', 'WITHSCORES', 'MAXLEN', 'BYSCORE', 'BYLEX', 'REV'];
  const commands = new Set(calls.filter((word) => !options.includes(word)).map((word) => `+${word.toLowerCase()}`));
  expect(commands.size).toBeGreaterThan(20);
  expect([...commands].filter((command) => !documentedRules().includes(command))).toEqual([]);
});

test('a user with only the documented permissions runs traffic and operator actions, and is refused nothing', async () => {
  const { redis, url } = await withUser(documentedRules());
  const traffic = await startTraffic({ redis: `${url}/3`, namespace: 'sg' });
  const admin = createAdmin(traffic.replicas[0].gear);
  await admin.limiters.ban('quota', 'abuser', { forMs: 1000 });
  await admin.bulkheads.patch('slots', { options: { maxQueue: 50 } });
  await Promise.all([admin.breakers.list(), admin.limiters.overrides('quota'), admin.audit(), admin.replicas()]);
  await traffic.finish({ outages: 0 });
  // ioredis offers its version with CLIENT SETINFO, and carries on without.
  expect((await redis.command('ACL', 'LOG')).filter((entry) => !/client/.test(entry.join()))).toEqual([]);
});

test.each([
  ['a wrong password', (url) => url.replace('w%3Ard', 'hunter2'), [], /WRONGPASS/],
  ['a user who may not run scripts', (url) => url, ['-eval', '-evalsha'], /NOPERM/],
  ['a user who may not read the time', (url) => url, ['-time'], /can't run|ACL failure|no permissions/],
])('%s rejects ready() and is logged as that, while calls are still answered', async (_, spoil, withheld, cause) => {
  const { url } = await withUser([...documentedRules(), ...withheld]);
  const { gear, lines } = open({ redis: spoil(url) });
  const error = await gear.ready().catch((thrown) => thrown);
  expect(error).toMatchObject({ name: 'ConfigError', field: 'redis', message: expect.stringMatching(cause) });
  expect(await gear.limiter('api', yearly(1)).take('user')).toMatchObject({ allowed: true, degraded: true });
  expect(lines.join()).toMatch(/check its credentials and ACL/);
  expect(lines.join() + error.message).not.toMatch(/hunter2|p@ss|p%40ss/);
});

test('a user who may not use the channel still shares everything, with a warning', async () => {
  const { url } = await withUser([...documentedRules(), 'resetchannels']);
  const { gear, lines } = open({ redis: url });
  const breaker = gear.breaker('payments');
  await gear.ready();
  await createAdmin(gear).breakers.trip('payments');
  expect(await breaker.status()).toMatchObject({ state: 'open', degraded: false });
  expect(lines.join()).toContain('CHANNEL_DENIED');
});

test('TLS, from a URL and from a client, and never to a server that is not trusted', async () => {
  const dir = mkdtempSync(join(runDir(), 'tls-'));
  const [key, cert] = [join(dir, 'key.pem'), join(dir, 'cert.pem')];
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=redis -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  const { port, release } = await reservePort();
  onTestFinished(release);
  await ownRedis([
    '--tls-port',
    String(port),
    '--tls-cert-file',
    cert,
    '--tls-key-file',
    key,
    '--tls-auth-clients',
    'no',
  ]);
  const [url, namespace] = [`rediss://127.0.0.1:${port}`, uniqueNamespace()];

  const client = new Redis({ host: '127.0.0.1', port, tls: { ca: readFileSync(cert) }, lazyConnect: true });
  const traffic = await startTraffic({ redis: client, namespace });
  await traffic.finish({ outages: 0 });

  const entry = new URL('../limiter/take.worker.ts', import.meta.url);
  const worker = await spawnWorker(entry, { redis: url, namespace }, { env: { NODE_EXTRA_CA_CERTS: cert } });
  expect(await worker.call('take', 'api', yearly(3), 5)).toBe(3);

  const { gear, lines } = open({ redis: url });
  expect((await gear.limiter('api', yearly(3)).take('user')).degraded).toBe(true);
  expect(lines.join()).toMatch(/self.signed certificate/);
});
