import { expect, test } from 'vitest';
import { runCli } from '../cli/support.js';
import { testClock } from '../support/gear.js';
import { change, type Open, panel, shows } from './browser.js';
import { startFleet } from './fleet.js';

const PATIENT = { maxConcurrent: 2, maxWaitMs: 600_000, leaseMs: 600_000 };

export function bulkheads(open: Open) {
  test("a stuck permit is found among many subjects, beside its plan's cap, which a patch raises", async () => {
    const clock = testClock();
    const { url, gear } = await startFleet({ clock });
    const jobs = gear.bulkhead('jobs', { ...PATIENT, plans: { pro: { maxConcurrent: 10 } } });
    await jobs.for('acme', { plan: 'pro' }).acquire();
    clock.advance(300_000);
    await Promise.all(Array.from({ length: 240 }, (_, n) => jobs.for(`tenant-${n % 120}`).acquire()));
    const page = await open(`${url}/#/bulkheads`);
    await shows(page.locator('tbody'), '241 by subjects0 waiting121');
    await page.getByRole('link', { name: 'jobs' }).click();
    await shows(panel(page, 'Permits'), '241 permits held by subjects');
    await page.getByLabel('Order by').selectOption('oldest');
    await shows(panel(page, 'Busiest subjects').locator('tbody'), /^acme1 \/ 10 plan pro05m/);
    await change(page, /^Patch/, { 'plans.pro.maxConcurrent': '25' });
    await shows(panel(page, 'Busiest subjects').locator('tbody'), /^acme1 \/ 25/);
    await page.getByRole('link', { name: 'acme' }).click();
    await shows(panel(page, 'Permits'), 'Held (plan pro)1 / 25');
    await page.evaluate("location.hash = '#/bulkheads?name=jobs&subject=idle'");
    await shows(panel(page, 'Permits'), /Held0 \/ \?.*known only while it has calls/);

    const cli = async (...args: string[]) => (await runCli(url, args)).stdout;
    expect(await cli('patch', 'bulkhead', 'jobs', 'plans.pro.maxConcurrent=30')).toContain('In effect on 1 of 1');
    await gear.ready();
    expect(await cli('subjects', 'bulkhead', 'jobs', '--by', 'oldest', '-n', '1')).toMatch(
      /acme +1 +30, plan pro +0 +5m/,
    );
    expect(await cli('bulkheads', 'jobs', '--subject', 'acme')).toContain('1 of 30 permits held (plan pro)');
  }, 60_000);

  test('a fair bulkhead shows who holds and who waits', async () => {
    const { url, gear } = await startFleet();
    const jobs = gear.bulkhead('jobs', { ...PATIENT, order: 'fair' });
    for (const tenant of ['acme', 'acme', 'acme', '<b>globex</b>']) jobs.acquire({ tenant }).catch(() => {});
    const page = await open(`${url}/#/bulkheads?name=jobs`);
    await shows(panel(page, 'Tenants').locator('tbody'), 'acme21<b>globex</b>01');
    await shows(panel(page, 'Permits').locator('tbody'), 'web-1acme');
    expect((await runCli(url, ['bulkheads', 'jobs'])).stdout).toMatch(/acme +2 +1\n<b>globex<\/b> +0 +1\n/);
  });
}
