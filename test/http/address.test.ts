import { addressSubject } from 'switchgear/web';
import { describe, expect, test } from 'vitest';
import { connect, recordEvents } from '../support/gear.js';
import { nodeFrameworks, statuses } from './frameworks.js';

test.each([
  ['192.0.2.1', ['192.0.2.1', ' 192.0.2.1 ', '192.0.2.1:5000', '::ffff:192.0.2.1', '::FFFF:192.0.2.1:80']],
  ['192.0.2.1', ['[::ffff:192.0.2.1]:443', '::ffff:c000:201', '0:0:0:0:0:ffff:192.0.2.1']],
  [
    '2001:db8:0:100::/56',
    ['2001:db8:0:100::1', '2001:DB8:0:1ff:1:2:3:4', '[2001:db8:0:1aa::9]:443', '[2001:db8:0:100::]'],
  ],
  ['2001:db8:0:200::/56', ['2001:db8:0:200::1']],
  ['fe80::/56', ['fe80::1%eth0', '[fe80::2%en-1]:80']],
  [undefined, [undefined, null, '', 'unknown', '192.0.2', '192.0.2.256', '12345', '192.0.2.1, 192.0.2.2', '::g']],
])('%s is the subject of each of %j', (subject, addresses) => {
  expect(addresses.map(addressSubject)).toEqual(addresses.map(() => subject));
});

describe.each(nodeFrameworks)('the default subject in $name', ({ rateLimit, serve }) => {
  async function oneEach(trustProxy: boolean, options = {}) {
    const gear = await connect();
    const events = recordEvents(gear, 'warning');
    const limiter = gear.limiter('api', { algorithm: 'fixed-window', limit: 1, windowMs: 600_000 });
    const url = await serve({ trustProxy, use: [rateLimit({ limiter, ...options })] });
    return {
      url,
      warnings: () => events.filter(({ code }) => code === 'UNTRUSTED_PROXY'),
      async from(...addresses: string[]) {
        const seen: number[] = [];
        for (const address of addresses) seen.push(...(await statuses(1, url, { 'x-forwarded-for': address })));
        return seen;
      },
    };
  }

  test('behind a trusted proxy, one client is one subject however its address is written', async () => {
    const { from, warnings } = await oneEach(true);
    expect(await from('192.0.2.1:1111', '192.0.2.1:2222', '::ffff:192.0.2.1', '192.0.2.2')).toEqual([
      200, 429, 429, 200,
    ]);
    expect(await from('2001:db8::1', '2001:db8:0:ff::2', '2001:db8:0:100::1')).toEqual([200, 429, 200]);
    expect(await from('unknown', '127.0.0.1')).toEqual([400, 200]);
    expect(warnings()).toEqual([]);
  });

  test('an untrusted X-Forwarded-For is ignored, with one warning', async () => {
    const { url, from, warnings } = await oneEach(false);
    expect(await statuses(1, url)).toEqual([200]);
    expect(warnings()).toEqual([]);
    expect(await from('192.0.2.1', '192.0.2.2')).toEqual([429, 429]);
    expect(warnings()).toEqual([{ code: 'UNTRUSTED_PROXY', message: expect.stringMatching(/trust ?proxy/i) }]);
  });

  test('a limit that does not count by address has nothing to warn of', async () => {
    const { from, warnings } = await oneEach(false, { subject: () => 'ann' });
    expect(await from('192.0.2.1')).toEqual([200]);
    expect(warnings()).toEqual([]);
  });
});
