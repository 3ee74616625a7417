import { SwitchgearModule } from 'switchgear/nestjs';
import { describe, expect, test } from 'vitest';
import { createApp, PLATFORMS } from '../../scripts/check-package/consumer/nestjs/app.js';
import { CHECKS, runCheck } from '../../scripts/check-package/consumer/nestjs/checks.js';
import { freePort } from '../../server/dev-redis/port.js';
import { redisUrl } from '../support/redis.js';

describe.each(Object.keys(PLATFORMS))('on %s', (platform) => {
  test.each(Object.keys(CHECKS))('%s', (name) => runCheck(name, platform, redisUrl()));
});

describe.concurrent.each(Object.keys(PLATFORMS))('on %s', (platform) => {
  // Each first request waits 2 s for a connection.
  test.each([
    ['local', [200, 429]],
    ['allow', [200, 200]],
    ['deny', [503, 503]],
  ])('it starts while Redis is down, and follows whenRedisDown: %s', async (whenRedisDown, statuses) => {
    const rule = (limit) => ({ algorithm: 'sliding-log', limit, windowMs: 60_000 });
    const module = SwitchgearModule.forRoot({
      redis: `redis://127.0.0.1:${await freePort(0)}`,
      whenRedisDown,
      limiters: { site: rule(100), api: rule(1), user: rule(1) },
      breakers: { payments: {} },
      bulkheads: { reports: { maxConcurrent: 1 } },
    });
    const app = await createApp(platform, module);
    await app.listen(0, '127.0.0.1');
    const status = async () => (await fetch(`${await app.getUrl()}/limited`)).status;
    const answers = [await status(), await status()];
    await app.close();
    expect(answers).toEqual(statuses);
  });
});

test('bad module options are refused at once', () => {
  expect(() => SwitchgearModule.forRoot({ redis: 'memory', limiters: ['api'] })).toThrow('limiters is invalid');
  expect(() => SwitchgearModule.forRootAsync({ useClass: class {} })).toThrow('useClass is not a known field');
});
