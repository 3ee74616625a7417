// The page must never show a state, a figure or a success that is not so.
import { expect, test } from 'vitest';
import { connect, rawRedis, testClock } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { change, type Open, panel, shows, signIn, submit, visit } from './browser.js';
import { DAILY, FRAGILE, fail, keepCalling, outcomeOf, pause, startFleet } from './fleet.js';

export function truth(open: Open) {
  test("a hold says what it covers, never replaces a colleague's unseen, and its receipt ends with it", async () => {
    const { url, gear, bob } = await startFleet();
    const hooks = gear.breaker('webhooks', FRAGILE);
    await fail(hooks.for('globex.example'));
    const page = await open(`${url}/#/breakers?name=webhooks`);
    await shows(page.locator('.heading'), '1 open');
    await page.getByRole('button', { name: /^Trip webhooks$/ }).click();
    await bob.breakers.bypass('webhooks', { reason: 'testing a fix' });
    await submit(page, { Reason: 'drill' });
    await shows(page.getByRole('dialog'), /This ends a hold. Bypassed by bob.*testing a fix.*Nothing was changed/);
    expect((await hooks.status()).hold?.by).toBe('bob');
    await submit(page, { Reason: 'bob agrees' });
    await shows(page.getByRole('status'), /In effect.*It ended this hold: Bypassed by bob/);
    await shows(page.locator('.verdict'), 'Refuses every call');
    expect(await outcomeOf(hooks.for('initech.example'))).toBe('CIRCUIT_OPEN');
    await shows(panel(page, 'History'), /Held open.*BypassedBypassed by bob/);
    await shows(panel(page, 'Changes'), /\d\d:\d\d:\d\d.*hold: bypass by bob, with no end → trip by alice/);

    await bob.breakers.reset('webhooks');
    await shows(page.getByRole('status'), 'No longer in effect. It has been changed or undone since');

    await submit(page, { Subject: 'Globex.example' });
    await shows(page.locator('main'), /Nothing is stored for this subject.*close name:globex.example/);
    expect(await page.locator('.heading .actions button').allTextContents()).toEqual(['Trip', 'Bypass']);
    await shows(panel(page, 'Changes'), 'No such change');

    await page.getByRole('navigation').getByRole('link', { name: 'Audit' }).click();
    await submit(page, { Policy: 'webhooks', Who: 'bob' });
    await shows(page.locator('tbody [data-title=Who]'), /^bob\nbob$/);
  });

  test('a replica that is cut off stays visible, and the receipt names it', async () => {
    const { url, gear, namespace, request } = await startFleet({ redis: redisUrl() });
    const proxy = await startProxy();
    const cutOff = await connect({ namespace, redis: proxy.url, replica: 'web-2', timeoutMs: 500 });
    for (const replica of [gear, cutOff]) replica.breaker('payments');
    await Promise.all([gear.ready(), cutOff.ready()]);
    proxy.blackHole();
    // Its last heartbeat is made to have lapsed, which would otherwise take ten seconds.
    const { id } = (await request('GET', '/v1/replicas')).body.items.find(({ label }) => label === 'web-2');
    await rawRedis().zadd(`${namespace}:v1:fleet:{fleet}:replicas`, Date.now() - 5000, id);
    const page = await open(url);
    await shows(page.locator('h1'), '1 replica has vanished');
    await page.getByRole('link', { name: 'Breakers' }).click();
    await change(page, /^Trip/);
    await shows(page.getByRole('status'), /In effect on 1 of 2 replicas.*web-2: vanished/);
    await page.getByRole('link', { name: 'Replicas' }).click();
    await shows(panel(page, 'Vanished'), /web-2Vanished.*payments/);
    proxy.restore();
  }, 60_000);

  test('a long outage is told by its latest error and its first cause, with its probe cycles folded', async () => {
    const clock = testClock(Date.now());
    const { url, gear } = await startFleet({ clock });
    const payments = gear.breaker('payments', { ...FRAGILE, openMs: 5000, consistency: 'strict' });
    const failBoth = (code: string) => Promise.all([fail(payments, code), fail(payments.for('eu'), code)]);
    await failBoth('ENOTFOUND');
    for (let n = 0; n < 60; n++) {
      clock.advance(5000);
      await failBoth('ETIMEDOUT');
    }
    const page = await open(`${url}/#/breakers?name=payments`);
    await shows(page.locator('.verdict'), /Too many failures in a row.*ENOTFOUND.*5m.* ago; 60 probes failed/);
    await shows(panel(page, 'History').locator('tbody tr'), /^.*60 probes failed.*ETIMEDOUT.*\n.*ENOTFOUND.*$/);
    expect(await panel(page, 'History').textContent()).not.toContain('Failures in a row');
    await shows(panel(page, 'Subjects in trouble'), /euOpenProbes now fail.*ETIMEDOUT.*ENOTFOUND.*60 probes failed/);
  });

  test('after an incident, a fresh page has its length, its refused calls, its traffic and the changes', async () => {
    const clock = testClock(Date.now() - 3 * 3_600_000);
    const { url, gear, bob } = await startFleet({ clock });
    const payments = gear.breaker('payments', { ...FRAGILE, consistency: 'strict' });
    await fail(payments);
    for (let minute = 0; minute < 5; minute++) {
      await Promise.all(Array.from({ length: 300 }, () => outcomeOf(payments)));
      await gear.flush();
      clock.advance(60_000);
    }
    await bob.breakers.reset('payments', { reason: 'provider is back' });
    clock.set(Date.now());

    const page = await open(url);
    await shows(panel(page, 'Recent outages'), /payments.*5m1,500Too many failures.*ECONNRESET.*reset ended it/);
    await panel(page, 'Recent outages').getByRole('link', { name: 'payments' }).click();
    await shows(panel(page, 'Traffic'), /Failed 1Refused 1,500.*calls in 24 hours/);
    await page.getByRole('img', { name: /bob reset payments: provider is back/ }).waitFor();
    await visit(page, 'audit?name=PAY&actor=Bo');
    await shows(page.locator('tbody'), 'provider is back');
  });

  test('the words match the state: slow calls, Retry-After, and a timed trip that has ended', async () => {
    const clock = testClock(Date.now());
    const { url, gear } = await startFleet({ clock });
    const obeying = { maxRetryAfterMs: 600_000, openMs: 5000, consistency: 'strict' } as const;
    const trip = { failureRate: 0.5, windowMs: 60_000, minimumCalls: 1, slowCallMs: 1 };
    await gear.breaker('search', { trip, consistency: 'strict' }).execute(() => clock.advance(20));
    const mail = gear.breaker('mail', { ...FRAGILE, ...obeying });
    await fail(mail);
    for (const seconds of [10, 10, 300]) {
      clock.advance(10_000);
      await mail.execute(() => pause(seconds));
    }
    await gear.breaker('model', obeying).execute(() => pause(120));
    gear.breaker('payments');
    await gear.ready();
    const page = await open(url);
    const card = (name: string) => page.getByRole('article', { name: `breaker ${name}` });
    await shows(card('search'), 'The rate of slow calls');
    await shows(panel(page, 'Breakers'), 'or 50% slower than 1ms');
    await shows(card('model'), /Retry-After: HTTP 429.*closes in 2m/);
    await shows(card('mail'), /ECONNRESET.*3 probes failed since; waiting.*Retry-After; next probe in 5m/);
    await card('mail').getByRole('link', { name: 'Details' }).click();
    await shows(panel(page, 'History').locator('tbody tr'), /^.*Retry-After.*\n.*3 probes failed.*\n.*ECONNRESET.*$/);

    await visit(page, 'breakers?name=payments');
    await change(page, /^Trip payments/, { 'How long': '10m' });
    await shows(page.getByRole('status'), 'for 10m');
    clock.advance(601_000);
    await shows(page.locator('.verdict'), "An operator's timed trip has ended");
    await shows(page.getByRole('status'), 'No longer in effect. It expired at');
  });

  test("a calendar quota is shown under the subject's own plan, and a change left pending is called unknown", async () => {
    const clock = testClock(Date.UTC(2027, 1, 1));
    const { url, gear, bob, namespace } = await startFleet({ clock, redis: redisUrl() });
    const tokens = gear.limiter('tokens', { algorithm: 'fixed-window', limit: 1000, period: 'month' });
    const plan = { default: { limit: 9e9, anchorDay: 3, timeZone: 'Asia/Tokyo' } };
    await tokens.take('acme', { cost: 5e9, limits: plan });
    await gear.ready();
    for (const subject of ['initech', 'globex']) await bob.limiters.ban('tokens', subject);
    // As a server leaves a record if it dies in the middle of a change.
    const [redis, audit] = [rawRedis(), `${namespace}:v1:fleet:{fleet}:audit`];
    await redis.hset(audit, 1, (await redis.hget(audit, '1')).replace('"applied"', '"pending"'));
    clock.advance(60_000);

    const page = await open(`${url}/#/limiters?name=tokens&subject=acme`);
    await shows(
      panel(page, 'Subject usage'),
      '9,000,000,000 per calendar month from day 3 (Asia/Tokyo)5,000,000,000 / 9,000,000,0004,000,000,0001d 14h',
    );
    await page.getByRole('navigation').getByRole('link', { name: 'Audit' }).click();
    await shows(page.locator('tbody'), 'globex');
    await submit(page, { Subject: 'initech' });
    await shows(page.locator('tbody tr'), /^.*asked to ban tokens \/ initech Outcome unknown.*$/);
  });

  test('a dialog does what it shows, keeps an end, and a patch that no longer fits is marked', async () => {
    const { url, gear, bob, join } = await startFleet();
    const bucket = { algorithm: 'token-bucket', limit: 10, windowMs: 1000 } as const;
    gear.limiter('api', { rules: { day: DAILY, second: bucket } });
    await gear.ready();
    const { override } = await bob.limiters.override('api', 'ada', { limits: { day: { limit: 9 } }, forMs: 3_600_000 });
    const page = await open(`${url}/#/limiters?name=api&subject=ada`);
    await change(page, /^Override the limits/, { 'day.limit': '12' });
    await shows(page.getByRole('status'), 'Overrode');
    const edited = (await bob.limiters.usage('api', 'ada')).override;
    expect(edited?.limits).toEqual({ day: { limit: 12 } });
    expect(Math.abs(Number(edited?.expiresAt) - Number(override?.expiresAt))).toBeLessThan(5000);

    await page.getByRole('button', { name: /^Patch/ }).click();
    await page.getByLabel('rules.second.limit').fill('20');
    await shows(page.locator('.effects'), 'rules.second.burst changes with limit');
    await submit(page, { 'rules.day.limit': '7', 'rules.second.windowMs': '30s', Reason: 'drill', 'How long': '10m' });
    await shows(panel(page, 'Options'), /rules.second.windowMs1s → 30s/);
    await change(page, /^Patch/, { 'rules.second.windowMs': '' });
    const fields = async () => (await bob.limiters.get('api')).patch?.fields ?? [];
    await expect.poll(async () => (await fields()).length).toBe(2);
    await change(page, /^Edit the patch of rules.day.limit/, { 'How long': '2 days' });
    await shows(panel(page, 'Options'), /rules.day.limit5 → 7.*for another (2d|1d 23h)/);

    await gear.close();
    (await join('web-2')).limiter('api', { rules: { daily: DAILY, second: bucket } });
    await page.getByRole('link', { name: 'Patches' }).click();
    await submit(page, { 'Filter by policy, option or person': 'second' });
    await page.reload();
    await shows(
      page.locator('tbody tr'),
      /^api limiterrules.second.limit.*Ignored.*no rule named day is declared[^\n]*$/,
    );
    await page.getByRole('searchbox').fill('');
    await change(page, /^Remove the patch of rules.day.limit/);
    await shows(page.locator('tbody tr'), /^api limiterrules.second.limit.*In force[^\n]*$/);
  });

  test("a shadow limiter says what it would do, and a member's actions name their true targets", async () => {
    const { url, gear } = await startFleet();
    const api = gear.limiter('api', { rules: { user: { ...DAILY, perMember: true } }, shadow: true });
    keepCalling(() => api.take('acme', { member: 'ada' }));
    const page = await open(`${url}/#/limiters`);
    await shows(page.locator('tbody'), /Would limit.*\d would be/);
    await visit(page, 'limiters?name=api&subject=acme&member=ada');
    await shows(panel(page, 'Subject usage'), 'acme / member ada Would be limited');
    await shows(panel(page, 'Top subjects').locator('tbody'), /acme0[1-9]/);
    for (const [button, title] of [
      [/^Ban/, /^Ban +api \/ acme[^/]*all of its members, not only ada/],
      [/^Forget usage/, /^Forget usage of api \/ acme \/ member ada/],
    ] as const) {
      await panel(page, 'Subject usage').getByRole('button', { name: button }).click();
      await shows(page.getByRole('dialog'), title);
      await page.keyboard.press('Escape');
    }
  });

  test('a frozen server is reported before its requests time out, also at sign-in', async () => {
    const { url, operatorToken } = await startFleet();
    const [page, fresh] = await Promise.all([open(url), open(url, 'wrong')]);
    await shows(page.locator('.account'), 'Live');
    await shows(fresh.getByRole('alert'), 'does not accept');
    for (const tab of [page, fresh]) await tab.route('**/v1/**', () => {});
    await signIn(fresh, operatorToken);
    await shows(fresh.locator('form'), /^(?!.*does not accept).*Signing in…/);
    await shows(fresh.getByRole('alert'), 'not answering');
    await shows(page.getByRole('alert'), 'not answering in time');
    await shows(page.locator('.account'), 'Not live');
  });

  test('on a phone the actions are on the first screen, and long text is clipped', async () => {
    const { url, join, bob } = await startFleet();
    const gear = await join('checkout-7d9f8b6c5d-'.repeat(3));
    await gear.limiter('api', DAILY).take('ada');
    await gear.ready();
    await bob.limiters.ban('api', 'ada', { reason: 'A long story. '.repeat(65) });
    const page = await open(url);
    await page.setViewportSize({ width: 360, height: 700 });
    await shows(panel(page, 'Replicas'), '…');
    expect((await panel(page, 'Replicas').locator('.badge').boundingBox())?.height).toBeLessThan(30);
    await visit(page, 'limiters?name=api&subject=ada');
    for (const name of [/^Patch/, /^Ban/]) {
      expect((await page.getByRole('button', { name }).first().boundingBox())?.y).toBeLessThan(600);
    }
    const row = panel(page, 'Changes').locator('tbody tr');
    expect((await row.boundingBox())?.height).toBeLessThan(300);
    await row.getByRole('button', { name: 'More' }).click();
    await shows(row, /(A long story. ){65}/);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  });
}
