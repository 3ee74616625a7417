import { ConfigError, createSwitchgear } from 'switchgear';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startProxy } from '../support/proxy.js';

const bucket = { algorithm: 'token-bucket', limit: 5, windowMs: 1000 };
const gear = createSwitchgear({ redis: 'memory' });

test.each([
  [{ ...bucket, limt: 5 }, 'limt'],
  [{ algorithm: 'token-bucket', limit: 5, window: 1000 }, 'window'],
  [{ ...bucket, algorithm: 'leaky' }, 'algorithm'],
  [{ ...bucket, limit: 1.5 }, 'limit'],
  [{ ...bucket, limit: '5' }, 'limit'],
  [{ ...bucket, limit: 1e9 + 1 }, 'limit'],
  [{ ...bucket, windowMs: 0 }, 'windowMs'],
  [{ ...bucket, windowMs: 367 * 86_400_000 }, 'windowMs'],
  [{ ...bucket, limit: 1, burst: 1e9 }, 'burst'],
  [{ ...bucket, align: 'clock' }, 'align'],
  [{ ...bucket, algorithm: 'fixed-window', burst: 9 }, 'burst'],
  [{ ...bucket, algorithm: 'sliding-log', limit: 100_001 }, 'limit'],
  [{ ...bucket, whenRedisDown: 'open' }, 'whenRedisDown'],
  [{ rules: {} }, 'rules'],
  [{ rules: Object.fromEntries([...'abcdefghi'].map((name) => [name, bucket])) }, 'rules'],
  [{ rules: { day: { ...bucket, shadow: true } } }, 'rules.day.shadow'],
  [{ rules: { 'a\nb': { ...bucket, limit: -1 } } }, 'rules.a\nb.limit'],
  [undefined, 'options'],
])('the declaration %j is refused, naming %j', (options, field) => {
  expect(() => gear.limiter('api', options)).toThrow(expect.objectContaining({ name: 'ConfigError', field }));
});

test.each(['', '.', '..', 'x'.repeat(129), '\ud800', undefined])('the name %j is refused', (name) => {
  expect(() => gear.limiter(name, bucket)).toThrow(expect.objectContaining({ field: 'name' }));
});

test('a name declared again gives the same limiter, unless the options differ', () => {
  expect(gear.limiter('twice', { windowMs: 1000, ...bucket })).toBe(gear.limiter('twice', bucket));
  expect(() => gear.limiter('twice', { ...bucket, limit: 6 })).toThrow(/already a limiter with other options/);
});

describe.each(['local', 'allow', 'deny'])("with Redis silent and whenRedisDown '%s'", (whenRedisDown) => {
  test('bad arguments are a ConfigError naming the field', async () => {
    const proxy = await startProxy();
    proxy.blackHole();
    const silent = createSwitchgear({ redis: proxy.url, whenRedisDown });
    onTestFinished(() => silent.close());
    const limiter = silent.limiter('api', bucket);
    const calls = [
      ...[0.5, -1, Number.NaN, Infinity, 1e9 + 1, '1', null, [1]].map((cost) => ['user', { cost }, 'cost']),
      ...[undefined, '', null, Number.NaN, {}, 'x'.repeat(513), '\udc00'].map((subject) => [subject, {}, 'subject']),
      ['user', { cost: { tokens: 1 } }, 'cost.tokens'],
      ['user', { limits: { day: { limit: 1 } } }, 'limits.day'],
      ['user', { limits: { default: { limit: -1 } } }, 'limits.default.limit'],
      ['user', { member: 'm' }, 'member'],
      ['user', { maxWaitMs: -1 }, 'maxWaitMs'],
      ['user', { costs: 1 }, 'costs'],
      ['user', 3, 'options'],
    ];
    for (const [subject, options, field] of calls) {
      const error = await limiter.take(subject, options).catch((thrown) => thrown);
      expect([error instanceof ConfigError, error.field]).toEqual([true, field]);
    }
    await expect(silent.limiter('members', { ...bucket, perMember: true }).take('t')).rejects.toMatchObject({
      field: 'member',
    });
  });
});

test('a bucket may take exactly 366 days to refill, and no longer', () => {
  const gear = createSwitchgear({ redis: 'memory' });
  const rule = { algorithm: 'token-bucket', limit: 3, burst: 25, windowMs: 3_794_688_000 };
  expect(gear.limiter('api', rule).name).toBe('api');
  expect(() => gear.limiter('slower', { ...rule, windowMs: rule.windowMs + 1 })).toThrow(/366 days/);
});
