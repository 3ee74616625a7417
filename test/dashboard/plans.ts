// A paid API's customers: their plans, their true limits, and overrides in layers.
import { expect, test } from 'vitest';
import { testClock } from '../support/gear.js';
import { change, type Open, panel, shows, submit, visit } from './browser.js';
import { PAID, startFleet } from './fleet.js';
import { randomFleet } from './random-fleet.js';

async function startPaid() {
  const clock = testClock(Date.UTC(2027, 0, 20, 12));
  const fleet = await startFleet({ clock });
  const api = fleet.gear.limiter('api', PAID);
  await fleet.gear.ready();
  return { ...fleet, api, clock };
}

export function plans(open: Open) {
  test("a customer's limits are its own or called unknown, and its plan is assigned, patched and removed", async () => {
    const { url, api, clock } = await startPaid();
    const page = await open(`${url}/#/limiters?name=api&subject=acme`);
    const usage = panel(page, 'Subject usage');
    await shows(usage, /Unknown \(5 per 1s for a plain call\).*cannot be known/);
    await usage.getByRole('button', { name: /^Override/ }).click();
    expect(await page.getByLabel('second.limit').inputValue()).toBe('');
    await page.keyboard.press('Escape');

    await api.take('acme', { limits: { second: { limit: 40 } } });
    clock.advance(5000);
    await shows(usage, /Allowed.*40 per 1s.*limits of its own/);

    await usage.getByRole('button', { name: /^Assign plan/ }).click();
    await page.getByLabel('pro', { exact: true }).check();
    await submit(page, { Reason: 'upgraded' });
    await shows(panel(page, 'Assigned plans'), /acmePlan proalice: upgraded/);
    await change(page, /^Patch the plan pro/, { 'plans.pro.month.limit': '2,000' });
    await shows(panel(page, 'Plans'), /promonth: 2,000 per calendar month.*second: 50 per 1s/);
    await expect.poll(async () => (await api.peek('acme')).rules.month.limit).toBe(2000);

    await change(page, /^Patch api$/, { 'rules.month.limit': '200' });
    for (const place of [page.getByRole('status'), panel(page, 'Options')]) {
      await shows(place, 'rules.month.limit does not reach subjects on the plan pro');
    }
    await change(page, /^Remove plan/);
    await expect.poll(async () => (await api.peek('acme')).rules.month.limit).toBe(200);
  });

  test("an override lasts until the quota resets, over a permanent one, and never replaces a colleague's unseen", async () => {
    const { url, api, clock, bob } = await startPaid();
    await bob.limiters.override('api', 'acme', { limits: { month: { limit: 300 } } });
    await api.take('acme', { cost: 4 });
    const page = await open(`${url}/#/limiters?name=api&subject=acme`);
    const usage = panel(page, 'Subject usage');
    await shows(usage, /next reset of the month quota is at (31 Jan|1 Feb)/);
    await usage.getByRole('button', { name: /^Override/ }).click();
    await page.getByLabel('Until the month quota resets').check();
    clock.advance(1000);
    await bob.limiters.override('api', 'acme', { limits: { month: { limit: 400 } }, forMs: 60_000, reason: 'demo' });
    await submit(page, { 'month.limit': '900', Reason: 'launch' });
    await shows(
      page.getByRole('dialog'),
      /This ends the override month.limit=400, set by bob.*demo.*Nothing was changed/,
    );
    expect((await api.peek('acme')).rules.month.limit).toBe(400);
    await submit(page, { Reason: 'bob agrees' });
    await shows(usage, /Override month.limit=900alice.*Under it month.limit=300bob/);

    clock.set(Date.UTC(2027, 1, 1) - 1);
    expect((await api.peek('acme')).rules.month.limit).toBe(900);
    clock.advance(1);
    await api.take('acme');
    await shows(usage, /Override month.limit=300bob.*1 \/ 300.*It used 4 in the previous period/);
  });

  test("a ban never replaces a colleague's unseen", async () => {
    const { url, bob } = await startPaid();
    const page = await open(`${url}/#/limiters?name=api&subject=acme`);
    await panel(page, 'Subject usage').getByRole('button', { name: /^Ban/ }).click();
    const { ban } = await bob.limiters.ban('api', 'acme', { reason: 'fraud' });
    await submit(page, { Reason: 'noisy' });
    await shows(page.getByRole('dialog'), /This ends the ban, set by bob.*fraud.*Nothing was changed/);
    expect((await bob.limiters.usage('api', 'acme')).ban).toEqual(ban);
    await submit(page, { Reason: 'bob agrees' });
    await shows(page.getByRole('status'), 'Banned api / acme');
  });

  test("a banned subject's row is marked, and turning shadow off leaves no patch", async () => {
    const { url, gear, bob } = await startFleet();
    const api = gear.limiter('api', PAID);
    await gear.ready();
    await bob.limiters.patch('api', { options: { shadow: true } });
    await bob.limiters.ban('api', 'scraper');
    await api.take('scraper');
    const page = await open(`${url}/#/limiters?name=api&by=refused`);
    await shows(panel(page, 'Top subjects'), 'scraper Banned');
    await page.getByRole('button', { name: /^Patch api$/ }).click();
    await page.getByRole('checkbox', { name: 'shadow' }).uncheck();
    await submit(page, { Reason: 'enforce' });
    await shows(page.getByRole('status'), 'Patched');
    expect(await bob.limiters.get('api')).toMatchObject({ patch: null, options: { shadow: false } });
  });

  test.each([101, 102])('a real call does what the page says, for seed %i', async (seed) => {
    const clock = testClock();
    const { url, join } = await startFleet({ clock });
    const fleet = await randomFleet(seed, await join('web-2'), clock);
    await fleet.play(40);
    const page = await open(`${url}/#/replicas`);
    const usage = panel(page, 'Subject usage');
    for (const subject of fleet.subjects) {
      await visit(page, `limiters?name=api&subject=${subject}`);
      await shows(usage.locator('.name'), subject);
      const [rules, limits, lefts] = await Promise.all(
        ['Rule', 'Limit', 'Left'].map((title) => usage.locator(`td[data-title=${title}]`).allTextContents()),
      );
      const rows = rules.map((rule, row) => ({ rule, limit: limits[row], left: lefts[row] }));
      await fleet.checkLimiter(subject, { label: await usage.locator('.badge').textContent(), rows });

      await visit(page, `breakers?name=hooks&subject=${subject}`);
      await shows(page.locator('h1'), `hooks / ${subject}`);
      await fleet.checkBreaker(subject, await page.locator('.heading .badge').textContent());
    }
    await visit(page, 'breakers?name=hooks');
    await shows(page.locator('h1'), /^hooks$/);
    await fleet.checkBreaker(undefined, await page.locator('.heading .badge').textContent());
  });
}
