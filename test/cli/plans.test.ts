import { expect, test } from 'vitest';
import { PAID, startFleet } from '../dashboard/fleet.js';
import { testClock } from '../support/gear.js';
import { runCli } from './support.js';

async function setUp() {
  const clock = testClock(Date.UTC(2027, 0, 20));
  const { url, gear, bob } = await startFleet({ clock });
  const api = gear.limiter('api', { ...PAID, plans: { ...PAID.plans, 'pro.v2': { second: { limit: 60 } } } });
  await gear.ready();
  async function cli(command: string, expectedCode = 0) {
    const { code, stdout, stderr } = await runCli(url, command.split(' '));
    expect(code, stderr).toBe(expectedCode);
    return stdout + stderr;
  }
  return { api, bob, clock, cli };
}

test('a plan is assigned, patched and cleared, and a patch says whom it does not reach', async () => {
  const { bob, cli } = await setUp();
  expect(await cli('assign-plan api acme gold', 1)).toMatch(/its plans: free, pro, pro.v2/);
  expect(await cli('assign-plan api acme pro')).toMatch(/the plan pro, which an operator assigned[\s\S]*50 per 1s/);
  expect(await cli('assignments api')).toMatch(/acme +pro by alice/);
  await bob.limiters.patch('api', { options: { shadow: true } });
  expect(await cli('patch limiter api month.limit=200 plans.pro.v2.month.limit=7 shadow=false')).toMatch(
    /rules.month.limit does not reach subjects on the plans pro, pro.v2/,
  );
  expect((await bob.limiters.get('api')).patch.options).toEqual({
    rules: { month: { limit: 200 } },
    plans: { 'pro.v2': { month: { limit: 7 } } },
  });
  expect(await cli('limiters api')).toMatch(/pro.v2 +month: 7 per calendar month.*second: 60 per 1s/);
  expect(await cli('clear-plan api acme')).toMatch(/Removed the assigned plan pro by alice[\s\S]*cannot be known/);
});

test('an override lasts until the quota resets, over a permanent one, and can insist on what it replaces', async () => {
  const { api, bob, cli } = await setUp();
  await api.take('acme', { plan: 'pro' });
  const { override } = await bob.limiters.override('api', 'acme', { limits: { month: { limit: 300 } } });
  expect(await cli('override api acme month.limit=900 --expect-override none', 1)).toMatch(/by "bob"/);
  expect(
    await cli(`override api acme month.limit=900 --until-reset --expect-override override@${override.at}`),
  ).toMatch(
    /returns when it ends[\s\S]*Under it +month.limit=300 by bob[\s\S]*reset of the month quota is at 2027-02-01T00:00/,
  );
  expect((await bob.limiters.usage('api', 'acme')).override.expiresAt).toBe(Date.UTC(2027, 1, 1));
  expect(await cli('clear-override api acme --permanent', 1)).toMatch(/colleague's override: month.limit=300 by bob/);
  expect(await cli('clear-override api acme --permanent --expect-override any')).toMatch(
    /Removed the override month.limit=300 by bob/,
  );
  expect((await api.peek('acme')).rules.month.limit).toBe(900);
});

test("a colleague's assignment or ban is ended only by a command that names it", async () => {
  const { bob, cli } = await setUp();
  const { assignment } = await bob.limiters.assignPlan('api', 'acme', { plan: 'pro', reason: 'paid' });
  const { ban } = await bob.limiters.ban('api', 'acme', { reason: 'abuse' });
  expect(await cli('assign-plan api acme free', 1)).toMatch(
    new RegExp(`colleague's plan: pro by bob.*paid[^]*--expect-plan plan@${assignment.at}`),
  );
  expect(await cli('clear-plan api acme', 1)).toMatch(/colleague's plan/);
  expect(await cli('clear-plan api acme --expect-plan none', 1)).toMatch(/by "bob"/);
  expect(await cli('ban api acme --for 1s', 1)).toMatch(/colleague's ban: set by bob.*abuse/);
  expect(await cli('clear-ban api acme --expect-ban ban@1', 1)).toMatch(/by "bob"/);
  expect(await bob.limiters.usage('api', 'acme')).toMatchObject({ assignment, ban });

  await cli(`assign-plan api acme free --expect-plan plan@${assignment.at}`);
  await cli('clear-ban api acme --expect-ban any');
  expect(await bob.limiters.usage('api', 'acme')).toMatchObject({ plan: 'free', ban: null });
});
