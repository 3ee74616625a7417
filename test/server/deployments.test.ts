// The admin server on the kinds of Redis that people run, and through their failures.
import calculateSlot from 'cluster-key-slot';
import { expect, test } from 'vitest';
import { certificateFor } from '../faults/managed/certificate.js';
import { operatorToken, requester, startAdmin } from '../support/admin.js';
import { allowConcurrentTests, atTestEnd, poll } from '../support/concurrent.js';
import { connect, uniqueNamespace } from '../support/gear.js';
import { ownCluster, ownRedis } from '../support/own.js';
import { reservePort } from '../support/ports.js';
import { spawnWorker } from '../support/process.js';
import { startSentinel } from '../support/sentinel.js';
import { until } from '../support/until.js';
import { FIVE_A_MINUTE, readEvents } from './setup.js';

allowConcurrentTests();

/** Leaves an open host, a refused scraper and a busy tenant. */
async function makeTrouble(gear) {
  const host = gear.breaker('hooks', { trip: { consecutiveFailures: 1 }, openMs: 600_000 }).for('a.example');
  await (await host.acquire()).failure();
  const api = gear.limiter('api', FIVE_A_MINUTE);
  await Promise.all(Array.from({ length: 8 }, () => api.take('scraper')));
  await gear.bulkhead('jobs', { maxConcurrent: 1, leaseMs: 120_000 }).for('acme').acquire();
  await gear.ready();
}

async function expectTroubleShown(request) {
  const items = async (path: string) => (await request('GET', path)).body.items;
  await poll(() => items('/v1/limiters/api/top?by=refused&limit=5')).toMatchObject([
    { subject: 'scraper', refused: 3 },
  ]);
  await poll(() => items('/v1/bulkheads/jobs/subjects?limit=5')).toMatchObject([{ subject: 'acme', active: 1 }]);
  await poll(() => items('/v1/breakers/hooks/subjects')).toMatchObject([{ subject: 'a.example' }]);
  expect((await request('GET', '/metrics')).body).toContain('switchgear_breaker_open_subjects{name="hooks"} 1\n');
}

/** Bans the scraper, and sees that in the event stream, the audit log and the application. */
async function expectBanWorks(request, events, gear) {
  expect((await request('PUT', '/v1/limiters/api/ban?subject=scraper')).status).toBe(200);
  await poll(() => events.some(({ event }) => event === 'audit')).toBe(true);
  expect((await request('GET', '/v1/audit?subject=scraper&actor=alice')).body.items).toMatchObject([{ action: 'ban' }]);
  await poll(() => gear.limiter('api', FIVE_A_MINUTE).peek('scraper')).toMatchObject({ reason: 'blocked' });
}

/** Holds all subjects, meets a conflict, and restores the hold from an export. */
async function expectHoldWorks(request) {
  const hold = (action: string, body = {}) =>
    request('POST', `/v1/breakers/hooks/${action}`, { body: { allSubjects: true, ...body } });
  const { allSubjectsHold } = (await hold('trip', { forMs: 600_000 })).body;
  expect((await hold('bypass', { expectedHold: null })).status).toBe(409);
  const saved = (await request('GET', '/v1/export')).body;
  expect((await hold('bypass')).body.replacedHold).toEqual(allSubjectsHold);
  expect((await request('POST', '/v1/import?replace=true', { body: saved })).status).toBe(200);
  const unseen = await request('GET', '/v1/breakers/hooks?subject=b.example');
  expect(unseen.body).toMatchObject({ state: 'open', allSubjectsHold });
  expect((await request('GET', '/v1/limiters/api/usage?subject=scraper')).body.ban).toMatchObject({ by: 'alice' });
}

test.concurrent('through a Sentinel failover', async () => {
  const { url: redis, master, close } = await startSentinel();
  atTestEnd(close);
  const fleet = { redis, namespace: uniqueNamespace() };
  const [{ request, url, gear: own }, gear] = await Promise.all([startAdmin(fleet), connect(fleet)]);
  const { events } = await readEvents(url);
  await makeTrouble(gear);
  await expectTroubleShown(request);

  const offsets = async () => (await master.command('INFO', 'replication')).match(/(?<=offset[=:])\d+/g).map(Number);
  const [, written] = await offsets();
  await until(async () => (await offsets())[0] >= written, 'the replica to catch up');
  await master.kill();
  await poll(() => events.find(({ event }) => event === 'degraded')?.data.reason).toBeTruthy();
  const readies = () => events.filter(({ event }) => event === 'ready').length;
  // One began the stream, one says that Redis is back, and one that the subscription is.
  await until(() => readies() >= 3, 'the server to find the new master');
  await own.ready();

  await expectTroubleShown(request);
  await expectBanWorks(request, events, gear);
  await expectHoldWorks(request);
  expect((await request('GET', '/v1/replicas')).body.dataLostAt).toBeNull();
}, 60_000);

test.concurrent('over TLS', async () => {
  const { file: cert, keyFile: key } = certificateFor('IP:127.0.0.1');
  const { port, release } = await reservePort();
  atTestEnd(release);
  const tls = ['--tls-port', String(port), '--tls-cert-file', cert, '--tls-key-file', key, '--tls-auth-clients', 'no'];
  const redis = await ownRedis(tls);
  const env = {
    ...{ REDIS_URL: `rediss://127.0.0.1:${port}`, NODE_EXTRA_CA_CERTS: cert, HOST: '', PORT: '0' },
    ...{ SWITCHGEAR_TOKENS: `alice:operator:${operatorToken}`, SWITCHGEAR_NAMESPACE: 'sg' },
  };
  const server = await spawnWorker(new URL('serve.worker.ts', import.meta.url), null, { env });
  await server.call('start', {});
  const url = await until(() => /Listening at (http:[^"]+)"/.exec(server.output)?.[1]);
  const [{ events }, gear] = await Promise.all([readEvents(url), connect({ redis: redis.url, namespace: 'sg' })]);

  await makeTrouble(gear);
  await expectTroubleShown(requester(url));
  await expectBanWorks(requester(url), events, gear);
  await expectHoldWorks(requester(url));
});

test.concurrent('on Cluster, where a scrape serves what the masters that are up can give, and says what is missing', async () => {
  const cluster = await ownCluster({
    args: ['--cluster-require-full-coverage', 'no', '--cluster-node-timeout', '120000'],
  });
  const fleet = { redis: cluster.url, namespace: uniqueNamespace() };
  const [{ request, url }, gear] = await Promise.all([startAdmin(fleet), connect(fleet)]);
  const { events } = await readEvents(url);
  const names = Array.from({ length: 12 }, (_, index) => `service-${index}`);
  for (const name of names) gear.breaker(name);
  await makeTrouble(gear);
  await expectTroubleShown(request);
  await expectBanWorks(request, events, gear);
  await expectHoldWorks(request);

  const masterOf = (tag: string) => cluster.masters[Math.floor((calculateSlot(tag) * cluster.masters.length) / 16_384)];
  const [other, last] = cluster.masters.filter((master) => master !== masterOf('fleet'));
  const namesOn = (...masters) => names.filter((name) => masters.includes(masterOf(name))).sort();
  const scrape = async () => (await request('GET', '/metrics')).body;
  const withState = (text: string) => text.match(/service-\d+(?=",state="closed")/g).sort();

  await other.kill();
  const partial = await scrape();
  expect(withState(partial)).toEqual(namesOn(masterOf('fleet'), last));
  const missing = namesOn(other).length + Number(masterOf('hooks') === other);
  expect(partial).toContain(`switchgear_unreadable_policies{kind="breaker"} ${missing}\n`);
  expect(partial).toContain('switchgear_fleet_readable 1\n');
  expect(partial).toContain('switchgear_limiter_calls_total{name="api",outcome="refused"} 3\n');

  await masterOf('fleet').kill();
  const withoutFleet = await scrape();
  expect(withState(withoutFleet)).toEqual(namesOn(last));
  expect(withoutFleet).toContain('switchgear_fleet_readable 0\n');
  expect(withoutFleet).not.toMatch(/^switchgear_(replicas|limiter_calls_total)/m);

  await last.kill();
  expect((await request('GET', '/metrics')).status).toBe(503);
}, 60_000);
