// Whatever the page says of a state, the CLI says too. Both are read as an operator would see them.
import { expect, test } from 'vitest';
import { runCli } from '../cli/support.js';
import { testClock } from '../support/gear.js';
import { type Open, shows, visit } from './browser.js';
import { DAILY, FRAGILE, fail, startFleet } from './fleet.js';

/** The two differ in capitals, quotation marks, arrows and time zones. The page counts ages on by its own clock. */
const plain = (text: string) =>
  text
    .replace(/(\d{4}-\d\d-\d\dT|\d+ [A-Z][a-z]+ )?\d\d:\d\d:\d\dZ?/g, '<time>')
    .replace(/\d+s ago/g, '<age>')
    .replaceAll('"', '')
    .replaceAll('→', '->')
    .toLowerCase();

export function sameWords(open: Open) {
  test('the CLI and the page say the same of the same states', async () => {
    const { url, gear, bob } = await startFleet({ clock: testClock(Date.now()) });
    await fail(gear.breaker('payments', { ...FRAGILE, consistency: 'strict' }));
    gear.breaker('mail');
    await gear.bulkhead('reports', { maxConcurrent: 1 }).acquire();
    const api = gear.limiter('api', { ...DAILY, warnAt: 0.8, blockMs: 600_000, maxBlockMs: 3_600_000 });
    for (let call = 0; call < 6; call++) await api.take('acme');
    await gear.ready();
    await bob.breakers.bypass('mail', { forMs: 3_600_000, reason: 'testing a fix' });

    const status = '.heading .badge, .verdict p';
    const usage = '[aria-label="Subject usage"] :is(.badge, p, [data-title=Limit])';
    const states = [
      ['breakers payments', 'breakers?name=payments', `${status}, [data-title=Cause]`, /Open.*in a row.*next probe/s],
      ['breakers mail', 'breakers?name=mail', status, /Bypassed.*testing a fix.*for another 1h/s],
      ['breakers payments --subject eu', 'breakers?name=payments&subject=eu', status, /Nothing stored/],
      ['bulkheads reports', 'bulkheads?name=reports', status, /Full.*1 of 1 permit/s],
      [
        'usage api acme',
        'limiters?name=api&subject=acme',
        usage,
        /Locked out.*1 lockout in a row.*5 per 1d.*declared/s,
      ],
      ['replicas', 'replicas', 'tbody .badge', /Up to date/],
      ['audit', 'audit', 'td[data-title="Before and after"] p', /bypass by bob/],
    ] as const;

    const page = await open(url);
    for (const [command, place, selector, expected] of states) {
      const printed = runCli(url, command.split(' '));
      await visit(page, place);
      await shows(page.locator(selector), expected);
      const terminal = plain((await printed).stdout);
      for (const text of await page.locator(selector).allTextContents()) {
        expect(terminal, command).toContain(plain(text));
      }
    }
  });
}
