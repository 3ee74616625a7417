import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { fallback } from 'switchgear';
import { describe, expect, test } from 'vitest';
import { startAdmin } from '../support/admin.js';
import { connect, sharedStores } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const ALERTS = path('../../deploy/alerts.yml');

function promtool(args: string[], input?: string) {
  const { status, stdout, stderr, error } = spawnSync('promtool', args, { input, encoding: 'utf8' });
  return { missing: error !== undefined, status, output: `${stdout}${stderr}` };
}

describe.each(sharedStores)('on $name', (store) => {
  test("every admin server gives the whole fleet's figures", async () => {
    const redis = await store.url();
    const { request, gear, namespace, breaker, limiter, bulkhead } = await setUp({ redis });
    const other = await connect({ redis, namespace });
    await limiter.take('a-subject', { cost: 5 });
    await other.limiter('payments', FIVE_A_MINUTE).take('a-subject');
    await other.limiter('payments', FIVE_A_MINUTE).take('another');
    await other.limiter('trial', { ...FIVE_A_MINUTE, limit: 0, shadow: true }).take('a-subject');
    await bulkhead.acquire();
    await gear
      .pipeline(
        'checkout',
        fallback(() => 0, { when: () => true }),
        bulkhead,
      )
      .execute(() => 1);
    for (let call = 0; call < 5; call++) await (await breaker.acquire()).failure();
    await Promise.all([gear.ready(), other.ready()]);

    const { body, headers } = await request('GET', '/metrics');
    expect(headers.get('content-type')).toContain('version=0.0.4');
    expect(body.split('\n')).toEqual(
      expect.arrayContaining([
        'switchgear_replicas 2',
        'switchgear_breaker_state{name="payments",state="open"} 1',
        'switchgear_breaker_state{name="payments",state="closed"} 0',
        'switchgear_breaker_hold{name="payments",hold="trip"} 0',
        'switchgear_breaker_calls_total{name="payments",outcome="failure"} 5',
        'switchgear_breaker_transitions_total{name="payments",to="open"} 1',
        'switchgear_limiter_calls_total{name="payments",outcome="allowed"} 2',
        'switchgear_limiter_calls_total{name="payments",outcome="refused"} 1',
        'switchgear_limiter_calls_total{name="trial",outcome="shadow_refused"} 1',
        'switchgear_bulkhead_active{name="payments"} 1',
        'switchgear_bulkhead_queued{name="payments"} 0',
        'switchgear_bulkhead_calls_total{name="payments",outcome="refused"} 1',
        'switchgear_pipeline_fallbacks_total{name="checkout"} 1',
        'switchgear_pipeline_retries_total{name="checkout"} 0',
      ]),
    );
    expect(body).not.toContain('a-subject');
    const second = await startAdmin({ redis, namespace });
    expect((await second.request('GET', '/metrics')).body).toBe(body);
  });
});

test('a counter that Redis loses in part or whole does not fall, and counts on for every admin server', async () => {
  const redis = await ownRedis();
  const { request, gear, namespace, limiter } = await setUp({ redis: redis.url });
  const second = await startAdmin({ redis: redis.url, namespace });
  const allowed = async (scrape = request) =>
    Number(/name="payments",outcome="allowed"\} (\d+)/.exec((await scrape('GET', '/metrics')).body)[1]);
  async function take() {
    await limiter.take('user');
    await gear.ready();
  }
  await take();
  const [key] = await redis.command<string[]>('KEYS', '*limiter:payments:counters');
  await redis.command('HSET', key, 'allowed', '53000000');
  expect(await allowed()).toBe(53_000_000);

  await redis.command('HINCRBY', key, 'allowed', '-100');
  expect(await allowed()).toBe(53_000_000);
  await take();
  expect([await allowed(second.request), await allowed()]).toEqual([53_000_001, 53_000_001]);

  await redis.command('DEL', key);
  expect(await allowed()).toBe(53_000_001);
  expect(await redis.command('PTTL', key)).toBeGreaterThan(0);
});

test('a scrape covers more policies than fit in a page', async () => {
  const { request, gear } = await setUp();
  for (let index = 0; index < 600; index++) gear.limiter(`api-${index}`, FIVE_A_MINUTE);
  await gear.ready();
  expect((await request('GET', '/metrics')).body.match(/outcome="allowed"/g)).toHaveLength(601);
});

test('the alert rules and the manual name exactly the metrics there are', async () => {
  const { request } = await setUp();
  const namesIn = (text: string) => [...new Set(text.match(/\bswitchgear_\w+/g))].sort();
  const served = namesIn((await request('GET', '/metrics')).body);
  expect(served).toEqual(expect.arrayContaining(namesIn(readFileSync(ALERTS, 'utf8'))));
  expect(namesIn(readFileSync(path('../../docs/monitoring.md'), 'utf8'))).toEqual(served);
});

test('promtool accepts the metrics, whatever a name holds, and the alert rules fire as they should', async ({
  skip,
}) => {
  if (promtool(['--version']).missing) {
    console.warn('Skipped checking /metrics and the alert rules: promtool is not installed.');
    skip();
  }
  const { request } = await setUp({ name: 'a"} 1\nforged{b="\\\u001b[0m\r' });
  const { body } = await request('GET', '/metrics');
  expect(body).not.toMatch(/^forged/m);
  expect(promtool(['check', 'metrics'], body)).toMatchObject({ status: 0, output: '' });
  expect(promtool(['check', 'rules', ALERTS])).toMatchObject({ status: 0 });
  const { status, output } = promtool(['test', 'rules', path('alerts.test.yml')]);
  expect(status, output).toBe(0);
});
