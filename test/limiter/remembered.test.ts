import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, rawRedis, recordEvents, testClock, uniqueNamespace } from '../support/gear.js';
import { outageSwitch, startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { HOUR } from './timeline.js';

const hourly = { algorithm: 'fixed-window', limit: 1, windowMs: HOUR };

/** A replica behind a proxy, and another client that changes things. */
async function setUp(options) {
  const [proxy, clock, namespace] = [await startProxy(), testClock(), uniqueNamespace()];
  const [gear, other] = await Promise.all([
    connect({ redis: proxy.url, namespace, clock }),
    connect({ namespace, clock }),
  ]);
  const [limiter, elsewhere] = [gear, other].map((each) => each.limiter('api', options));
  gear.breaker('marker');
  await other.ready();
  await gear.ready();
  const admin = createAdmin(other);
  /** Messages come in order, so the replica has had every earlier one once it hears of this trip. */
  const messagesHeard = async () => {
    const heard = recordEvents(gear, 'stateChange');
    await admin.breakers.trip('marker');
    await until(() => heard.length > 0);
  };
  return { gear, proxy, clock, namespace, limiter, elsewhere, admin, messagesHeard, ...outageSwitch(proxy, gear) };
}

/** Has Redis decide a take, and holds its reply back until `change` has been made and heard. */
async function overtake({ proxy, namespace, limiter, messagesHeard }, change) {
  const redis = rawRedis();
  proxy.holdReplies();
  const take = limiter.take('user');
  await until(async () => (await redis.keys(`${namespace}:v1:limiter:*:w`)).length > 0);
  await change();
  await messagesHeard();
  proxy.releaseReplies();
  return take;
}

test('a ban outlasts the reply to an earlier take that arrives after it', async () => {
  const fleet = await setUp({ ...hourly, limit: 10 });
  expect(await overtake(fleet, () => fleet.admin.limiters.ban('api', 'user'))).toMatchObject({ allowed: true });
  await fleet.cut();
  expect(await fleet.limiter.take('user')).toMatchObject({ reason: 'blocked', degraded: true });
});

test.each([
  ['another replica', ({ elsewhere }) => elsewhere.reset('user'), undefined],
  ['an operator', ({ admin }) => admin.limiters.clearUsage('api', 'user'), undefined],
  ['a reset of the member', ({ elsewhere }) => elsewhere.reset('user', { member: 'm' }), 'm'],
  ["a reset of the member's subject", ({ elsewhere }) => elsewhere.reset('user'), 'm'],
  ["this replica's reset of the member's subject", ({ limiter }) => limiter.reset('user'), 'm'],
])('a lockout cleared by %s stays cleared in an outage', async (_, clear, member) => {
  const fleet = await setUp({ ...hourly, blockMs: HOUR, perMember: member !== undefined });
  const take = () => fleet.limiter.take('user', { member });
  await take();
  expect((await take()).allowed).toBe(false);
  await clear(fleet);
  await fleet.messagesHeard();
  await fleet.cut();
  expect(await take()).toMatchObject({ allowed: true, degraded: true });
});

test('a lockout from an earlier outage is cleared too', async () => {
  const { namespace, limiter, elsewhere, cut, mend, messagesHeard } = await setUp({ ...hourly, blockMs: HOUR });
  await cut();
  await limiter.take('user');
  expect((await limiter.take('user')).allowed).toBe(false);
  await mend();
  await until(async () => (await rawRedis().pubsub('CHANNELS', `${namespace}:*`)).length === 3);
  await elsewhere.reset('user');
  await messagesHeard();
  await cut();
  expect((await limiter.take('user')).allowed).toBe(true);
});

test('a replica that starts after a ban or an override obeys it in an outage', async () => {
  const [proxy, namespace] = [await startProxy(), uniqueNamespace()];
  const other = await connect({ namespace });
  other.limiter('a/b', hourly);
  const { limiters } = createAdmin(other);
  const banned = Array.from({ length: 250 }, (_, index) => `scraper: ${index}`);
  await Promise.all(banned.map((subject) => limiters.ban('a/b', subject)));
  await limiters.override('a/b', 'partner', { limits: { default: { limit: 3 } } });

  const gear = await connect({ redis: proxy.url, namespace });
  const limiter = gear.limiter('a/b', hourly);
  await gear.ready();
  await outageSwitch(proxy, gear).cut();
  const decisions = await Promise.all(banned.map((subject) => limiter.take(subject)));
  expect(decisions.filter(({ reason, degraded }) => reason === 'blocked' && degraded)).toHaveLength(250);
  expect(await limiter.take('partner')).toMatchObject({ allowed: true, limit: 3 });
});

test('bans that were set or lifted while a replica was cut off hold in its next outage', async () => {
  const { limiter, admin, cut, mend, gear, namespace } = await setUp(hourly);
  await admin.limiters.ban('api', 'forgiven');
  await limiter.take('forgiven');
  await cut();
  await admin.limiters.clearBan('api', 'forgiven');
  await admin.limiters.ban('api', 'abuser');
  await mend();
  await until(async () => (await rawRedis().pubsub('CHANNELS', `${namespace}:*`)).length === 3);
  for (let beat = 0; beat < 2; beat++) await gear.ready();
  await cut();
  expect(await limiter.take('abuser')).toMatchObject({ reason: 'blocked', degraded: true });
  expect(await limiter.take('forgiven')).toMatchObject({ allowed: true, degraded: true });
});
