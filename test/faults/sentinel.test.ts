import { once } from 'node:events';
import { createSwitchgear } from 'switchgear';
import { expect, test } from 'vitest';
import { allowConcurrentTests, atTestEnd } from '../support/concurrent.js';
import { connect, rawRedis, recordEvents } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { startSentinel } from '../support/sentinel.js';
import { until } from '../support/until.js';
import { startTraffic, yearly } from './traffic.js';

allowConcurrentTests();

async function sentinelUnderTraffic() {
  const { url, master, replica, sentinel, close } = await startSentinel();
  atTestEnd(close);
  const traffic = await startTraffic({ redis: url });
  // The trip must have reached the replica to outlive the master.
  await until(async () => (await replica.command('KEYS', '*{tripped}*')).length > 0);
  return { master, replica, sentinel, traffic };
}

async function expectSharedOn(replica, traffic) {
  await traffic.recovered();
  await traffic.finish({ dataKept: false });
  expect(traffic.seen.passedTrip).toBe(0);
  await traffic.replicas[0].quota.take('afterwards');
  expect(await traffic.replicas[1].quota.peek('afterwards')).toMatchObject({ remaining: 19, degraded: false });
  expect(await replica.command('KEYS', '*{quota:afterwards}*')).toHaveLength(1);
}

test.concurrent('Sentinel replaces a master that was killed', async () => {
  const { master, replica, sentinel, traffic } = await sentinelUnderTraffic();
  const listener = rawRedis(sentinel.url);
  await listener.subscribe('+switch-master');
  const announced = once(listener, 'message');
  await master.kill();
  await traffic.degraded();
  // Sentinel names the new master a moment before it announces the switch. A client that has found it stays up.
  await announced;
  await expectSharedOn(replica, traffic);
});

test.concurrent('Sentinel fails over from a master that is still taking writes', async () => {
  const { replica, sentinel, traffic } = await sentinelUnderTraffic();
  await until(() => sentinel.command('SENTINEL', 'FAILOVER', 'main'));
  await expectSharedOn(replica, traffic);
});

test.concurrent("a plus in the sentinels' password is a plus", async () => {
  const master = await ownRedis();
  const sentinel = await ownRedis(['--sentinel'], `requirepass a+b\nsentinel monitor main 127.0.0.1 ${master.port} 1`);
  const gear = await connect({ redis: `redis+sentinel://127.0.0.1:${sentinel.port}/main?sentinelPassword=a+b` });
  expect(await gear.limiter('api', yearly(5)).take('user')).toMatchObject({ degraded: false });
});

test.concurrent('a wrong password for the sentinels rejects ready(), with one warning however often it is tried', async () => {
  const sentinel = await ownRedis(['--sentinel'], 'requirepass right');
  const gear = createSwitchgear({ redis: `redis+sentinel://127.0.0.1:${sentinel.port}/main?sentinelPassword=hunter2` });
  atTestEnd(() => gear.close());
  const warnings = recordEvents(gear, 'warning');
  for (let attempt = 0; attempt < 3; attempt++) await expect(gear.ready()).rejects.toThrow(/WRONGPASS/);
  expect(warnings).toEqual([{ code: 'REDIS_DENIED', message: expect.not.stringContaining('hunter2') }]);
});
