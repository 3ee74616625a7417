import { describe, expect, test } from 'vitest';
import { fleetTrouble } from '../../server/describe/replicas.js';
import { runCli } from '../cli/support.js';
import { connect } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { executablePath, panel, shows, submit, useBrowser } from './browser.js';
import { FRAGILE, fail, outcomeOf, startFleet } from './fleet.js';

/** A breaker whose subject `open` has failed, and whose subject `acme` bob has tripped. */
async function startHeld() {
  const fleet = await startFleet();
  const hooks = fleet.gear.breaker('hooks', { ...FRAGILE, consistency: 'strict' });
  await fleet.gear.ready();
  await fail(hooks.for('open'));
  await fleet.gear.flush();
  await fleet.bob.breakers.trip('hooks', { subject: 'acme', reason: 'they asked us to stop' });
  const outcomes = (...subjects: string[]) => Promise.all(subjects.map((subject) => outcomeOf(hooks.for(subject))));
  return { ...fleet, outcomes };
}

test("the CLI names colleagues' holds before a reset of all subjects, and ends only those it named", async () => {
  const { url, bob, outcomes } = await startHeld();
  const reset = (...flags: string[]) => runCli(url, ['reset', 'hooks', '--all-subjects', '-r', 'mended', ...flags]);
  const first = await reset();
  expect(first).toMatchObject({ code: 1, stderr: expect.stringMatching(/acme.*Tripped by bob.*they asked us/) });
  expect(await outcomes('open', 'acme')).toEqual(['CIRCUIT_OPEN', 'CIRCUIT_OPEN']);

  await bob.breakers.trip('hooks', { subject: 'globex' });
  const flagsOf = ({ stderr }) => String(/--end-holds \w+/.exec(stderr)).split(' ');
  const second = await reset(...flagsOf(first));
  expect(second).toMatchObject({ code: 1, stderr: expect.stringMatching(/acme.*globex/) });
  expect(await reset(...flagsOf(second))).toMatchObject({
    code: 0,
    stdout: expect.stringMatching('holds of 2 subjects'),
  });
  expect(await outcomes('open', 'acme', 'globex')).toEqual(['called', 'called', 'called']);
  expect((await bob.audit({ subject: 'acme' })).items).toMatchObject([
    { action: 'reset', actor: 'alice', reason: 'mended', before: { hold: { by: 'bob' } }, after: { hold: null } },
    { action: 'trip', actor: 'bob' },
  ]);
});

test('lists of subjects are filtered by a prefix, a page at a time', async () => {
  const { bob } = await startHeld();
  await Promise.all(['é/1', 'é/2', 'é/3', 'z'].map((subject) => bob.breakers.trip('hooks', { subject })));
  for (const list of [bob.breakers.subjects, bob.breakers.holds]) {
    const first = await list('hooks', { prefix: 'é/', limit: 2 });
    const second = await list('hooks', { prefix: 'é/', limit: 2, cursor: String(first.nextCursor) });
    expect([...first.items, ...second.items].map(({ subject }) => subject)).toEqual(['é/1', 'é/2', 'é/3']);
    expect(second.nextCursor).toBeNull();
  }
});

describe.skipIf(!executablePath)('in a browser', () => {
  const open = useBrowser();

  test('a reset of all subjects names their holds, and leaves one that is set afterwards', async () => {
    const { url, bob, outcomes } = await startHeld();
    const page = await open(`${url}/#/breakers?name=hooks`);
    await page.getByRole('button', { name: 'Reset hooks', exact: true }).click();
    await shows(page.getByRole('dialog'), /acme Tripped by bob .*they asked us to stop/);
    await bob.breakers.trip('hooks', { subject: 'late' });
    await submit(page, { Reason: 'mended' });
    await shows(page.getByRole('status'), /cleared the holds of 1 subject.*left 1 subject under a colleague's hold/);
    expect(await outcomes('open', 'acme', 'late')).toEqual(['called', 'called', 'CIRCUIT_OPEN']);
  });

  test("a change of a subject says when it leaves the subject under its breaker's trip", async () => {
    const { url, bob, outcomes } = await startHeld();
    await bob.breakers.bypass('hooks', { subject: 'acme' });
    await bob.breakers.trip('hooks');
    const page = await open(`${url}/#/breakers?name=hooks`);
    await page.getByRole('button', { name: 'Bypass hooks acme' }).click();
    await page.getByLabel('How long').fill('until 15 Jan 18:00');
    await shows(page.getByRole('dialog'), /Ends at .*18:00:00.*the breaker's trip by bob applies again/);
    await page.getByRole('button', { name: 'Cancel' }).click();
    await page.getByRole('button', { name: 'Reset hooks acme' }).click();
    await shows(page.locator('#consequence'), /^Its hold and counts are cleared.*Tripped by bob.*calls are refused/);
    expect(await outcomes('acme')).toEqual(['called']);
    await submit(page, { Reason: 'done' });
    await shows(page.getByRole('status'), 'calls are refused until the breaker is reset');
    expect(await outcomes('acme')).toEqual(['CIRCUIT_OPEN']);
  });

  test("Back returns to a list's filter and page, and large text on a phone cuts off no tab", async () => {
    const { url, bob } = await startHeld();
    await Promise.all(Array.from({ length: 12 }, (_, i) => bob.breakers.trip('hooks', { subject: `host-${10 + i}` })));
    const page = await open(`${url}/#/breakers?name=hooks`);
    const list = panel(page, 'Subjects in trouble');
    await list.getByLabel('Subject starts with').fill('host');
    await shows(list.getByRole('link'), /^host-10/);
    await list.getByRole('button', { name: 'Next' }).click();
    await list.getByRole('link', { name: 'host-21' }).click();
    await shows(page.locator('h1'), 'host-21');
    await page.goBack();
    await shows(list.getByRole('link'), /^host-20\nhost-21$/);

    await page.setViewportSize({ width: 360, height: 740 });
    await page.locator('body').evaluate((body) => body.style.setProperty('font-size', '28px'));
    for (const tab of await page.getByRole('navigation', { name: 'Sections' }).getByRole('link').all()) {
      expect(await tab.evaluate((link) => link.getBoundingClientRect().right)).toBeLessThanOrEqual(360);
    }
  });

  test('a silent replica needs attention, until it is restarted under its label', async () => {
    const [{ url, namespace, gear, bob }, proxy] = await Promise.all([startFleet(), startProxy()]);
    gear.breaker('payments');
    const cutOff = await connect({ namespace, replica: 'web-2', redis: proxy.url });
    cutOff.breaker('payments');
    await Promise.all([gear.ready(), cutOff.ready()]);
    proxy.blackHole();
    const page = await open(url);
    await shows(page.locator('h1'), /1 replica (is silent|has vanished)/);

    const restarted = await connect({ namespace, replica: 'web-2' });
    restarted.breaker('payments');
    await shows(page.locator('h1'), 'Nothing needs attention');
    expect(await bob.replicas()).toMatchObject({ items: [{ label: 'web-1' }, { label: 'web-2' }], vanished: [] });
  });
});

test('a loss of data needs attention for as long as its banner shows', () => {
  const list = { items: [{ lastSeenAt: 1e9, ignoredPatches: [] }], vanished: [], restoredFrom: null, now: 1e9 };
  expect(fleetTrouble({ ...list, dataLostAt: 1e9 - 1000 } as never)).toBe('Redis has lost data');
  expect(fleetTrouble({ ...list, dataLostAt: 1 } as never)).toBeUndefined();
});
