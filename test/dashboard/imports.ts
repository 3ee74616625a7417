import type { Page } from 'playwright-core';
import { expect, test } from 'vitest';
import { ownRedis } from '../support/own.js';
import { type Open, panel, shows, submit } from './browser.js';
import { startFleet } from './fleet.js';

function choose(page: Page, document: object) {
  const buffer = Buffer.from(JSON.stringify(document));
  return page.getByLabel('File to import').setInputFiles({ name: 'backup.json', mimeType: 'application/json', buffer });
}

export function imports(open: Open) {
  test("a colleague's hold that was set after the preview is kept, until it is named and replacing is asked for", async () => {
    const { url, gear, bob } = await startFleet();
    const payments = gear.breaker('payments');
    await gear.ready();
    await bob.breakers.trip('payments', { reason: 'last week' });
    const saved = await bob.export();
    await bob.breakers.reset('payments');
    const page = await open(`${url}/#/backup`);
    await choose(page, saved);
    await shows(panel(page, 'Import'), /will set 1 entry\. Exported at \d.* ago.*Will restoretriplast week/);

    await bob.breakers.bypass('payments', { forMs: 600_000, reason: 'false alarm' });
    await submit(page, { Reason: 'restore' });
    await shows(panel(page, 'Import'), /1 entry gave way.*Keeps the newer bypass, set by bob at .*: false alarm/);
    expect((await payments.status()).hold).toMatchObject({ type: 'bypass' });

    await page.getByRole('button', { name: 'Preview replacing what is newer' }).click();
    await shows(panel(page, 'Import'), /Will replace.*In place of bypass, set by bob/);
    await submit(page, { Reason: 'agreed with bob' });
    await shows(panel(page, 'Import'), 'The import set 1 entry');
    expect((await payments.status()).hold).toMatchObject({ type: 'trip' });
  });

  test('an import that stops partway withdraws its preview, and then shows what is left', async () => {
    const redis = await ownRedis();
    const { url, bob } = await startFleet({ redis: redis.url });
    const signature = { kind: 'limiter', name: 'api', by: 'bob', reason: null, at: 1, expiresAt: null };
    const entries = [
      { ...signature, type: 'patch', path: ['limit'], value: 5 },
      { ...signature, type: 'ban', subject: 'scraper' },
    ];
    const page = await open(`${url}/#/backup`);
    await choose(page, { version: 1, entries });
    await shows(panel(page, 'Import'), 'will set 2 entries. The file does not say when');

    // Patches are written first. Only the ban needs this command.
    await redis.command('ACL', 'SETUSER', 'default', '-set');
    await submit(page, { Reason: 'restore' });
    await shows(panel(page, 'Import'), 'stopped partway');
    expect(await panel(page, 'Import').textContent()).not.toMatch(/Nothing has been changed|Will restore/);

    await redis.command('ACL', 'SETUSER', 'default', '+set');
    await shows(page.locator('.account'), /^Live/);
    await page.getByRole('button', { name: 'See what is left' }).click();
    await shows(panel(page, 'Import'), /will set 1 entry.*1 already set/);
    await submit(page, { Reason: 'finish' });
    await shows(panel(page, 'Import'), 'The import set 1 entry');
    expect((await bob.export()).entries).toHaveLength(2);
  });
}
