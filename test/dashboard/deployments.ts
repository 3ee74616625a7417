// One shift's work, through a failover and behind a proxy. SWITCHGEAR_TEST_DASHBOARD puts the other tests there too.
import { expect, test } from 'vitest';
import { replicated } from '../support/failover.js';
import { nginx, startNginx } from '../support/nginx.js';
import { change, type Open, panel, shows } from './browser.js';
import { outcomeOf, startFleet } from './fleet.js';

const NAME = 'eu/50% off?#';

export function deployments(open: Open) {
  test.for(['sentinel', 'cluster'])(
    'through a failover on %s behind nginx, it says that it is not live, and then carries on with nothing lost',
    { timeout: 90_000 },
    async (kind) => {
      if (!nginx) console.warn('The dashboard was tested without a proxy: nginx is not installed.');
      const redis = await replicated[kind]();
      const { url, gear, bob } = await startFleet({ redis: redis.url });
      const payments = gear.breaker(NAME);
      const slots = gear.bulkhead('reports', { maxConcurrent: 1, leaseMs: 120_000 });
      const [stuck] = await Promise.all([slots.acquire(), gear.ready()]);
      const page = await open(`${nginx ? await startNginx(url) : url}/#/breakers`);
      await change(page, /^Trip/, { 'How long': '1h' });
      await shows(page.getByRole('status'), 'In effect on 1 of 1');

      await Promise.all([
        redis.failOver(),
        shows(page.locator('.account'), 'Not live'),
        shows(page.getByRole('status'), 'Whether it still stands is unknown'),
      ]);
      await shows(page.locator('.account'), /^Live/);
      await shows(page.getByRole('status'), 'In effect on 1 of 1');
      await shows(page.locator('tbody'), `${NAME}Held open`);
      expect(await page.locator('.outage').allTextContents()).toEqual([]);

      await change(page, /^Reset/);
      await expect.poll(() => outcomeOf(payments)).toBe('called');
      await bob.breakers.bypass(NAME, { forMs: 60_000, reason: 'from elsewhere' });
      await shows(page.locator('tbody'), 'Bypassed');
      await page.getByRole('link', { name: 'Bulkheads' }).click();
      await page.getByRole('link', { name: 'reports' }).click();
      await shows(panel(page, 'Permits'), 'Held1 / 1');
      await change(page, /^Revoke/);
      await expect.poll(() => stuck.signal.reason?.reason).toBe('revoked');
      await page.getByRole('link', { name: 'Audit', exact: true }).click();
      await page.reload();
      await shows(page.locator('tbody'), /Revoke.*Bypass.*Reset.*Trip/is);
    },
  );
}
