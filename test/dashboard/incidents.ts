// The runbook's incidents, each handled from the overview. No test types the name of a subject.
import { readFile } from 'node:fs/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startRedis } from '../support/redis.js';
import { change, type Open, panel, shows, submit } from './browser.js';
import { DAILY, FRAGILE, fail, keepCalling, outcomeOf, startFleet } from './fleet.js';

export function incidents(open: Open) {
  test("hosts' circuits are open: one is reset from its row, and then all are held and released", async () => {
    const { url, gear } = await startFleet();
    const hooks = gear.breaker('webhooks', FRAGILE);
    await Promise.all(Array.from({ length: 50 }, (_, n) => fail(hooks.for(`host-${n}.example`))));
    const page = await open(url);
    await shows(page.getByRole('article'), /50 open.*Among them:host-/);
    await page.getByRole('link', { name: 'Details' }).click();
    const row = panel(page, 'Subjects in trouble').locator('tbody tr').first();
    await shows(row, /Open.*Too many failures in a row.*ECONNRESET/);
    const host = await row.getByRole('link').innerText();
    await change(page, `Reset webhooks ${host}`);
    await shows(page.locator('.heading'), '49 open');
    expect(await outcomeOf(hooks.for(host))).toBe('called');

    await change(page, /^Trip webhooks$/, { 'How long': '10 min' });
    await shows(page.locator('.verdict'), /Refuses every call for another (10m|9m)/);
    await expect.poll(() => outcomeOf(hooks.for('never-seen.example'))).toBe('CIRCUIT_OPEN');
    await change(page, /^Reset webhooks$/);
    await shows(panel(page, 'Subjects in trouble'), 'No subject has an open circuit');
    await expect.poll(() => outcomeOf(hooks.for('host-7.example'))).toBe('called');
  });

  test('users get 429s: the scraper is found and banned', async () => {
    const { url, gear } = await startFleet();
    const api = gear.limiter('api', DAILY);
    await api.take('ada');
    keepCalling(() => api.take('203.0.113.9'));
    const page = await open(url);
    await shows(page.getByRole('article'), /Limiting.*Most refused:203.0.113.9/);
    await page.getByRole('link', { name: 'Details' }).click();
    await panel(page, 'Top subjects').getByRole('button', { name: /^Ban/ }).first().click();
    await submit(page, { Reason: 'scraper' });
    await shows(page.getByRole('status'), 'Banned api / 203.0.113.9');
    await expect.poll(async () => (await api.take('203.0.113.9')).reason).toBe('blocked');
    await page.getByLabel('Order by').selectOption('allowed');
    await shows(panel(page, 'Top subjects').locator('tbody'), /ada01/);

    await page.getByRole('button', { name: /^Patch/ }).click();
    await page.getByLabel('shadow').check();
    await submit(page, { limit: '1', Reason: 'stop refusing', 'How long': '30m' });
    await expect.poll(() => api.take('ada')).toMatchObject({ allowed: true, limit: 1 });
  });

  test('a customer needs more: the override starts from their plan, and offers to raise the burst and end the lockout', async () => {
    const { url, gear } = await startFleet();
    const api = gear.limiter('api', { ...DAILY, algorithm: 'token-bucket', burst: 3, blockMs: 3_600_000 });
    const take = () => api.take('acme', { limits: { default: { limit: 50 } } });
    for (let n = 0; n < 4; n++) await take();
    const page = await open(`${url}/#/limiters?name=api`);
    await panel(page, 'Top subjects').getByRole('link').click();
    await shows(panel(page, 'Subject usage'), /Locked out.*50 per 1d, burst 3.*application passed limits of its own/);

    await panel(page, 'Subject usage')
      .getByRole('button', { name: /^Override/ })
      .click();
    expect(await page.getByLabel('default.limit').inputValue()).toBe('50');
    await page.getByLabel('default.limit').fill('500');
    await page.getByRole('button', { name: 'Set burst to 500' }).click();
    await page.getByLabel('Also end the lockout').check();
    await submit(page, { Reason: 'launch day' });
    await shows(panel(page, 'Subject usage'), 'Override default.limit=500 default.burst=500');
    await expect.poll(take).toMatchObject({ allowed: true, remaining: 499 });
  });

  test("a tenant's bulkhead is full: its oldest permit is named and revoked", async () => {
    const { url, gear } = await startFleet();
    const slots = gear.bulkhead('reports', { maxConcurrent: 1, maxWaitMs: 60_000 }).for('acme');
    const stuck = await slots.acquire();
    const waiting = slots.acquire();
    const page = await open(url);
    await shows(page.getByRole('article'), /1 full.*Busiest:acme/);
    await page.getByRole('link', { name: 'Details' }).click();
    await page.getByRole('button', { name: /^Revoke oldest/ }).click();
    await shows(page.getByRole('dialog'), /Revoke permit \S+ of reports \/ acme.*web-1 has held it for \d+s/);
    await submit(page, { Reason: 'stuck' });
    await (await waiting).release();
    await expect.poll(() => stuck.signal.reason?.name).toBe('LeaseLostError');
  });

  test('an adaptive cap is charted, and pinned with a patch', async () => {
    const { url, gear } = await startFleet();
    const model = gear.bulkhead('model', { maxConcurrent: 200, adaptive: true });
    await model.acquire();
    const { limit } = await model.status();
    const page = await open(`${url}/#/bulkheads?name=model`);
    await shows(panel(page, 'Permits'), `Held1 / ${limit}Waiting`);
    await change(page, /^Patch/, { minConcurrent: '3', maxConcurrent: '3' });
    await shows(panel(page, 'Adaptive cap'), 'pinned at 3Cap 3Held 1');

    await model.for('acme').acquire();
    await shows(panel(page, 'Adaptive cap'), 'Of calls without a subject');
    await panel(page, 'Busiest subjects').getByRole('link').click();
    await shows(panel(page, 'Adaptive cap'), /^Adaptive cappinned at 3Cap 3Held 1/);
  });

  test('Redis restarts behind, which is announced and restored from a file; then it is emptied, and runs out of memory', async () => {
    const redis = await startRedis();
    onTestFinished(redis.close);
    const { url, gear } = await startFleet({ redis: redis.url });
    const payments = gear.breaker('payments');
    await gear.ready();
    await redis.command('SAVE');
    const page = await open(`${url}/#/breakers`);
    await change(page, /^Trip/, { 'How long': '1h' });
    await shows(page.getByRole('status'), 'In effect on 1 of 1');
    const { hold } = await payments.status();
    await page.getByRole('link', { name: 'Backup' }).click();
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      page.getByRole('button', { name: 'Export' }).click(),
    ]);
    const saved = await readFile(await download.path(), 'utf8');

    await redis.kill();
    await redis.start();
    await shows(page.locator('.outage'), 'Redis lost data');
    await shows(page.getByRole('status'), 'No longer in effect. Redis has lost it');
    const choose = (buffer: Buffer) =>
      page.getByLabel('File to import').setInputFiles({ name: 'backup.json', mimeType: 'application/json', buffer });
    await choose(Buffer.from(saved.replace('"trip"', '"trap"')));
    await shows(panel(page, 'Import'), /Nothing was changed.*entr/);
    await choose(Buffer.from(`\uFEFF${saved.replaceAll('\n', '\r\n')}`, 'utf16le'));
    await shows(panel(page, 'Import'), /An import will set 1 entry.*paymentsWill restore/);
    expect((await payments.status()).hold).toBeNull();
    await submit(page, { Reason: 'after the restart' });
    await shows(panel(page, 'Import'), 'The import set 1 entry');
    expect((await payments.status()).hold).toMatchObject({ type: 'trip', expiresAt: hold?.expiresAt });

    await shows(page.locator('.restored'), 'Restored from an export made at');
    expect(await page.locator('.outage').count()).toBe(0);
    await shows(page.getByRole('status'), 'In effect on 1 of 1');
    await page.locator('.restored').getByRole('button', { name: 'Dismiss' }).click();
    await page.locator('.restored').waitFor({ state: 'detached' });
    await redis.command('FLUSHALL');
    await shows(page.locator('.outage'), 'Redis lost data');
    await redis.command('CONFIG', 'SET', 'maxmemory', 1);
    await shows(page.locator('.outage'), 'Redis is out of memory');
  }, 60_000);
}
