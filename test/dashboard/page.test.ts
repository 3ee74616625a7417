import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { operatorToken, viewerToken } from '../support/admin.js';
import { startProxy } from '../support/proxy.js';
import { change, executablePath, panel, shows, signIn, submit, useBrowser } from './browser.js';
import { bulkheads } from './bulkheads.js';
import { deployments } from './deployments.js';
import { DAILY, startFleet } from './fleet.js';
import { imports } from './imports.js';
import { incidents } from './incidents.js';
import { plans } from './plans.js';
import { sameWords } from './same-words.js';
import { truth } from './truth.js';

if (!executablePath) {
  process.stderr.write("Skipped the dashboard's browser tests: install Chromium, or set SWITCHGEAR_TEST_BROWSER.\n");
}

describe.skipIf(!executablePath)('the dashboard, in Chromium', () => {
  const open = useBrowser();

  describe('in an incident', () => incidents(open));
  describe('tells the truth', () => truth(open));
  describe('on bulkheads', () => bulkheads(open));
  describe('on imports', () => imports(open));
  describe('as it is deployed', () => deployments(open));
  describe('with plans', () => plans(open));
  describe('beside the CLI', () => sameWords(open));

  test('signs in behind a path prefix, and keeps the token out of URLs and lasting storage', async () => {
    const { url } = await startFleet();
    const paths: string[] = [];
    let withdrawn = {};
    const proxy = createServer(({ url: path = '', method, headers }, reply) => {
      paths.push(path);
      request(url + path.replace('/ops/gear', ''), { method, headers: { ...headers, ...withdrawn } }, (answer) => {
        answer.on('error', () => reply.destroy()).pipe(reply.writeHead(answer.statusCode ?? 502, answer.headers));
      })
        .on('error', () => reply.destroy())
        .end();
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => proxy.close().closeAllConnections());

    const page = await open(`http://127.0.0.1:${(proxy.address() as AddressInfo).port}/ops/gear/`, 'wrong');
    await shows(page.getByRole('alert'), 'does not accept that token');
    await signIn(page, ` Bearer ${operatorToken} `);
    await shows(page.locator('h1'), 'No policies yet');
    await page.reload();
    await shows(page.locator('h1'), 'No policies yet');

    expect(paths).toContain('/ops/gear/v1/events');
    expect(paths.filter((path) => !path.startsWith('/ops/gear/') || path.includes(operatorToken))).toEqual([]);
    await page.getByRole('button', { name: 'Sign out' }).click();
    await page.getByLabel('Token').waitFor();
    expect(await page.evaluate('[sessionStorage.length, localStorage.length, document.cookie]')).toEqual([0, 0, '']);

    await signIn(page, operatorToken);
    await shows(page.locator('h1'), 'No policies yet');
    withdrawn = { authorization: 'Bearer withdrawn' };
    await page.evaluate("location.hash = '#/audit'");
    await shows(page.getByRole('alert'), 'no longer accepts your token');
  });

  test('shows what opened and why, and follows a reset made by keyboard to every replica', async () => {
    const { url, gear, join, request } = await startFleet();
    const other = await join('web-2');
    const options = { trip: { consecutiveFailures: 1 }, openMs: 600_000 };
    const [here, there] = [gear.breaker('payments', options), other.breaker('payments', options)];
    await Promise.all([gear.ready(), other.ready()]);
    const page = await open(url);
    await shows(page.locator('h1'), 'Nothing needs attention');

    await (await there.acquire()).failure(Object.assign(new Error(), { code: 'ECONNRESET' }));
    const card = page.getByRole('article', { name: 'breaker payments' });
    await shows(card, /Open.*Too many failures in a row.*ECONNRESET.*on web-2/);
    await expect.poll(() => page.title()).toMatch(/^\(1\)/);

    await card.getByRole('button', { name: 'Reset' }).press('Enter');
    await page.getByRole('dialog').waitFor();
    await page.keyboard.press('Enter');
    await shows(page.getByRole('alert'), 'Nothing was changed. Give a reason');
    expect((await here.status()).state).toBe('open');
    await page.keyboard.type('provider is back\n');
    await shows(page.getByRole('status'), /Reset payments.*In effect on 2 of 2 replicas.*web-1.*web-2/);
    expect(await here.execute(() => 'called')).toBe('called');
    const { body } = await request('GET', '/v1/audit');
    expect(body.items).toMatchObject([{ action: 'reset', actor: 'alice', reason: 'provider is back' }]);
  });

  test("trips and bypasses one subject, and users' text stays text", async () => {
    const { url, gear, request } = await startFleet();
    const [name, subject, reason] = ['<img src=x>/"a"?#%', "<b>it's</b>&x=1", '</q><script>alert(1)</script>\n"two"'];
    const breaker = gear.breaker(name);
    await gear.ready();
    await request('POST', `/v1/breakers/${encodeURIComponent(name)}/trip`, { body: { reason } });
    const page = await open(url);
    await page.getByRole('link', { name: 'Details' }).click();
    await shows(panel(page, 'History'), `Tripped by alice: ${reason}`);
    await shows(panel(page, 'Changes'), reason);
    expect(await page.locator('h1').textContent()).toBe(name);
    expect(await page.locator('main :is(img, script)').count()).toBe(0);

    await submit(page, { Subject: subject });
    await shows(page.locator('.heading'), `${name} / ${subject}Held open`);
    await request('POST', `/v1/breakers/${encodeURIComponent(name)}/reset`);
    await shows(page.locator('.heading'), `${name} / ${subject}Nothing stored`);
    await change(page, /^Trip/);
    await shows(page.locator('.heading'), 'Held open');
    expect((await breaker.for(subject).status()).hold).toMatchObject({ type: 'trip', expiresAt: null });
    await change(page, /^Bypass/);
    await shows(page.locator('.heading'), 'Bypassed');
    const { hold } = await breaker.for(subject).status();
    expect(hold).toMatchObject({ type: 'bypass', expiresAt: Number(hold?.since) + 15 * 60_000 });

    await page.getByRole('link', { name: 'The whole breaker' }).click();
    await shows(panel(page, 'Subjects in trouble'), `${subject}Bypassed`);
    await page.setViewportSize({ width: 360, height: 700 });
    await expect.poll(() => page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  });

  test("charts a limiter's traffic, and looks up, overrides, bans and clears a subject", async () => {
    const { url, gear } = await startFleet();
    const limiter = gear.limiter('api', DAILY);
    for (let n = 0; n < 5; n++) await limiter.take('ada');
    const traffic = setInterval(() => void limiter.take(Math.random()), 20);
    onTestFinished(() => clearInterval(traffic));
    const page = await open(`${url}/#/limiters?name=api`);
    const usage = panel(page, 'Subject usage');
    await submit(page, { Subject: ' ada ' });
    await shows(usage, /ada Limited.*5 \/ 5/);

    await change(page, /^Override/, { 'default.limit': '1,000' });
    await shows(usage, /ada Allowed.*5 \/ 1,000/);
    await change(page, /^Ban/);
    await shows(panel(page, 'Overrides and bans'), /ada.*Ban.*Override/);
    expect((await limiter.take('ada')).reason).toBe('blocked');
    await change(page, /^Lift ban/);
    await change(page, /^Remove override/);
    await change(page, /^Forget usage/);
    await shows(usage, /ada Nothing stored.*0 \/ 5/);
    await shows(panel(page, 'Traffic'), /Allowed [1-9]/);
  });

  test('revokes a permit, and patches a bulkhead that two replicas declare differently', async () => {
    const { url, gear, join } = await startFleet();
    const other = await join('web-2');
    const slots = gear.bulkhead('reports', { maxConcurrent: 1, maxWaitMs: 60_000 });
    other.bulkhead('reports', { maxConcurrent: 1, maxWaitMs: 5000 });
    const stuck = await slots.acquire();
    const waiting = slots.acquire();
    await Promise.all([gear.ready(), other.ready()]);
    const page = await open(`${url}/#/bulkheads?name=reports`);
    await shows(panel(page, 'Permits'), /Held1 \/ 1Waiting1 \/ 100.*web-1/);
    await shows(panel(page, 'Replicas'), 'maxWaitMs 5sweb-2');
    await change(page, /^Revoke/);
    await (await waiting).release();
    await expect.poll(() => stuck.signal.reason?.name).toBe('LeaseLostError');

    await change(page, /^Patch/, { leaseMs: '1' });
    await shows(page.getByRole('alert'), /Nothing was changed.*leaseMs/);
    await submit(page, { leaseMs: '10000', maxConcurrent: '3' });
    await shows(page.getByRole('status'), /Patched.*2 of 2 replicas.*web-1: on revision 1.*web-2: on revision 1/);
    await page.getByRole('link', { name: 'Replicas' }).click();
    await shows(page.locator('tbody'), /web-1Up to date1.*reports.*web-2Up to date1.*reports/);
    await page.getByRole('link', { name: 'Patches' }).click();
    await shows(page.locator('tbody'), /^reports bulkheadmaxConcurrent13alice: drill[^\n]*Remove$/);
    await change(page, /^Remove/);
    await shows(page.locator('main'), 'No patch is in force');
  });

  test('puts trouble first among more policies than one request lists, and gives a viewer nothing to press', async () => {
    const { url, gear, request } = await startFleet();
    for (let n = 1; n <= 600; n++) gear.breaker(`host-${n}`);
    await gear.ready();
    await request('POST', '/v1/breakers/host-99/trip');
    const page = await open(`${url}/#/breakers`, viewerToken);
    await shows(page.locator('tbody tr').first(), 'host-99Held open');
    await page.getByRole('button', { name: 'Next' }).click();
    await shows(page.locator('.pager'), '26–50 of 600');

    await page.keyboard.press('/');
    await page.keyboard.type('HOST-9');
    await shows(page.locator('tbody .name'), /^host-9\nhost-99\n/);
    await page.getByRole('searchbox').fill('T-600');
    await shows(page.locator('tbody .name'), /^host-600$/);
    await page.getByRole('link', { name: 'host-600' }).click();
    await panel(page, 'Options').waitFor();
    expect(await page.locator('main button:enabled').allTextContents()).toEqual(['Look up']);
    expect(await page.locator('main button:disabled').allTextContents()).toEqual(['Trip', 'Bypass', 'Reset', 'Patch']);
    await page.goBack();
    await shows(page.locator('tbody .name'), /^host-600$/);
  });

  test('says when Redis or the server is gone, and never passes old state off as current', async () => {
    const proxy = await startProxy();
    const { url, gear, close } = await startFleet({ redis: proxy.url });
    gear.breaker('payments');
    await gear.ready();
    const page = await open(url);
    await shows(page.locator('h1'), 'Nothing needs attention');

    proxy.blackHole();
    proxy.dropConnections();
    await shows(page.getByRole('alert'), /cannot reach Redis.*What you see is from/);
    await shows(page.locator('h1'), 'The current state is unknown');
    proxy.restore();
    proxy.dropConnections();
    await shows(page.locator('h1'), 'Nothing needs attention');

    await page.getByRole('link', { name: 'Breakers' }).click();
    await close();
    await change(page, 'Trip payments');
    await shows(page.getByRole('dialog'), 'It may or may not have been applied');
    await shows(page.locator('.outage'), 'The admin server is not answering');
  });
});
