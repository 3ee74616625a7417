// The sidecar runs in this process, and is filled directly, since 50,000 requests would be slow.
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { parsePolicies } from '../../server/config/file.js';
import { createSidecarApp } from '../../server/sidecar/app.js';
import { createSidecar } from '../../server/sidecar/state.js';
import { connect } from '../support/gear.js';

const MOST = 50_000;
const POLICIES = `
limiters:
  api: { algorithm: fixed-window, limit: 9, windowMs: 1h }
breakers:
  search: {}
bulkheads:
  exports: { maxConcurrent: 9 }
`;

async function setUp() {
  const policies = parsePolicies({ name: 'policies.yaml', text: POLICIES });
  const sidecar = createSidecar(await connect(), pino({ level: 'silent' }), policies);
  const app = await createSidecarApp(sidecar, undefined);
  onTestFinished(() => app.close());
  async function post(url: string, payload = {}) {
    const response = await app.inject({ method: 'POST', url, payload });
    return { status: response.statusCode, body: response.json() };
  }
  return { ...sidecar, post };
}

test('past 50,000 permits and waiting callers, acquire gets a 503 until one is given back', async () => {
  const { permits, post } = await setUp();
  const waitForever = () => new Promise<never>(() => {});
  for (let waiting = 1; waiting < MOST; waiting++) void permits.hold('exports', waitForever, () => 1000);
  const last = await post('/v1/bulkheads/exports/acquire');
  expect(last.status).toBe(200);

  for (const policy of ['bulkheads/exports', 'breakers/search']) {
    expect(await post(`/v1/${policy}/acquire`)).toMatchObject({ status: 503, body: { error: { code: 'OVERLOADED' } } });
  }
  await post(`/v1/permits/${last.body.permit}/release`);
  expect((await post('/v1/breakers/search/acquire')).status).toBe(200);
});

test('past 50,000 receipts, a take is served, and the oldest receipt is dropped with its cost as it was', async () => {
  const { receipts, post } = await setUp();
  onTestFinished(() => receipts.clear());
  const take = async () => (await post('/v1/limiters/api/take', { subject: 'ada', settle: true })).body.receipt;
  const settle = async (receipt: string) => (await post(`/v1/receipts/${receipt}/settle`, { cost: 0 })).status;
  const [oldest, second] = [await take(), await take()];
  for (let held = 2; held < MOST; held++) receipts.set(String(held), async () => {});

  const newest = await take();
  expect([await settle(oldest), await settle(second), await settle(newest)]).toEqual([404, 200, 200]);
  expect((await post('/v1/limiters/api/peek', { subject: 'ada', cost: 0 })).body.remaining).toBe(8);
});
