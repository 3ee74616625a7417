import { createSwitchgear } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect, sharedStores, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { yearly } from './traffic.js';

const [MINUTE, HOUR] = [60_000, 3_600_000];

describe.each([
  ['fast', HOUR],
  ['slow', -HOUR],
])('on a machine an hour %s', (_, skewMs) => {
  async function skewed(start) {
    const origin = vi.spyOn(performance, 'timeOrigin', 'get').mockReturnValue(performance.timeOrigin + skewMs);
    return start().finally(() => origin.mockRestore());
  }

  test.each(sharedStores)("a patch for a minute lasts a minute of Redis's, on $name", async ({ connect }) => {
    const gear = await skewed(connect);
    gear.limiter('api', yearly(5));
    await gear.ready();
    const before = Date.now();
    const { patch } = await createAdmin(gear).limiters.patch('api', { options: { limit: 9 }, forMs: MINUTE });
    expect(Math.round((patch.fields[0].expiresAt - before) / MINUTE)).toBe(1);
  });

  test('a ban for ten minutes has ten minutes left in an outage', async () => {
    const [proxy, namespace] = [await startProxy(), uniqueNamespace()];
    const [gear, limiter] = await skewed(async () => {
      const gear = createSwitchgear({ redis: proxy.url, namespace, timeoutMs: 10_000 });
      return [gear, gear.limiter('api', yearly(5))];
    });
    onTestFinished(() => gear.close());
    await gear.ready();
    await createAdmin(await connect({ namespace })).limiters.ban('api', 'abuser', { forMs: 10 * MINUTE });
    await limiter.take('abuser');
    proxy.close();
    const { reason, degraded, retryAfterMs } = await limiter.take('abuser');
    expect([reason, degraded, Math.round(retryAfterMs / MINUTE)]).toEqual(['blocked', true, 10]);
  });
});
