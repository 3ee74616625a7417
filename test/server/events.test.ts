import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { rawRedis, sharedStores } from '../support/gear.js';
import { readEvents, setUp } from './setup.js';

describe.each(sharedStores)('on $name', (store) => {
  test('a viewer hears of transitions and changes, and a reason cannot forge an event', async () => {
    const { url, request, viewerToken, breaker } = await setUp({ redis: await store.url() });
    const { response, events } = await readEvents(url, viewerToken);
    expect(response.headers.get('content-type')).toContain('text/event-stream');
    const heard = (name: string) => events.filter(({ event }) => event === name).map(({ data }) => data);

    for (let call = 0; call < 5; call++) await (await breaker.acquire()).failure();
    const reason = 'x\n\nevent: forged\r\ndata: {}\n\n';
    await request('PATCH', '/v1/breakers/payments/config', { body: { options: { probes: 2 }, reason } });

    await expect
      .poll(() => [heard('stateChange'), heard('audit'), heard('config')])
      .toMatchObject([
        [{ name: 'payments', from: 'closed', to: 'open' }],
        [{ record: { action: 'patch', reason } }],
        [{ type: 'config' }],
      ]);
    expect([events[0]?.event, heard('forged')]).toEqual(['ready', []]);
  });
});

test('a reader that stops reading is dropped, and the others carry on', async () => {
  const { url, app, operatorToken, namespace } = await setUp();
  const stalled = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
  onTestFinished(() => void stalled.destroy());
  const [serverSide] = (await once(app.server, 'connection')) as [Socket];
  stalled.write(`GET /v1/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${operatorToken}\r\n\r\n`);
  await once(stalled, 'readable');
  const { events } = await readEvents(url);
  const heard = () => events.filter(({ event }) => event === 'audit').length;

  // Large events, since the operating system takes megabytes before the server has to hold anything.
  const message = JSON.stringify({ type: 'audit', id: 1, record: JSON.stringify({ reason: 'x'.repeat(100_000) }) });
  const redis = rawRedis();
  let mostUnread = 0;
  for (let sent = 1; sent <= 500 && !serverSide.destroyed; sent++) {
    await redis.publish(`${namespace}:v1:events:0`, message);
    await expect.poll(heard, { interval: 1 }).toBe(sent);
    mostUnread = Math.max(mostUnread, serverSide.writableLength);
  }
  expect(serverSide.destroyed).toBe(true);
  expect(mostUnread).toBeLessThan(512 * 1024);
});
