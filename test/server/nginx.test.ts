import { expect, test } from 'vitest';
import { requester } from '../support/admin.js';
import { nginx, startNginx } from '../support/nginx.js';
import { readEvents, setUp } from './setup.js';

test("the manual's nginx block passes any name, the dashboard, events and a large import", async ({ skip }) => {
  if (!nginx) {
    console.warn("Skipped checking the manual's nginx block: nginx is not installed.");
    skip();
  }
  const { url: upstream, gear } = await setUp();
  const names = ['a/b', 'a//b/../c', '50% off?#', 'a%2Fb', 'zoë +'];
  for (const name of names) gear.breaker(name);
  await gear.ready();
  const url = await startNginx(upstream);
  const request = requester(url);
  const { events } = await readEvents(url);

  for (const name of names) {
    const escaped = encodeURIComponent(name);
    const answer = await request('POST', `/v1/breakers/${escaped}/trip?subject=${escaped}`);
    expect(answer).toMatchObject({ status: 200, body: { name, subject: name } });
  }
  await expect.poll(() => events.map(({ event }) => event)).toContain('audit');
  expect((await fetch(url)).url).toBe(`${url}/`);
  expect((await request('GET', '/')).body).toContain('assets/');

  const ban = { type: 'ban', kind: 'limiter', name: 'api', by: null, reason: 'x'.repeat(1000), at: 1, expiresAt: 2 };
  const entries = Array.from({ length: 2000 }, (_, index) => ({ ...ban, subject: `user-${index}` }));
  const imported = await request('POST', '/v1/import', { body: { version: 1, entries } });
  expect(imported).toMatchObject({ status: 200, body: { counts: { ended: 2000 } } });
});
