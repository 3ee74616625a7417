import { readFileSync } from 'node:fs';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { scripts } from '../../client/redis/scripts.generated.js';
import { bundleScript } from '../../scripts/lib/lua.js';
import { connect, rawRedis } from '../support/gear.js';

const text = readFileSync(new URL('../../lua/lib/integer-arguments.lua', import.meta.url), 'utf8');
const prelude = bundleScript('main', (name) => (name === 'main' ? 'return 1' : text)).replace(/return 1$/, '');

/** What a command is handed, on a stand-in for a server with these version fields. */
function handedOn(version, call) {
  const standIn = `
    local function describe(...)
      local args = { ... }
      for i, arg in ipairs(args) do args[i] = type(arg) == 'string' and arg or 'a number' end
      return args
    end
    local redis = { call = describe, pcall = describe, ${version} }`;
  return rawRedis().eval(`${standIn}\n${prelude}\nreturn redis.${call}('SET', 1e8, -1, 4e14, 0.5)`, 0);
}

test.each(['call', 'pcall'])('on Redis 7.2.0 to 7.2.4, redis.%s is handed whole numbers as digits', async (call) => {
  for (const version of ['0x070200', '0x070204']) {
    const handed = await handedOn(`REDIS_VERSION_NUM = ${version}`, call);
    expect(handed).toEqual(['SET', '100000000', '-1', '400000000000000', 'a number']);
  }
});

test.each(['', 'REDIS_VERSION_NUM = 0x070205', 'REDIS_VERSION_NUM = 0x070204, VALKEY_VERSION_NUM = 0x080000'])(
  'a server with { %s } is called directly',
  async (version) => {
    expect(await handedOn(version, 'call')).toEqual(['SET', ...Array(4).fill('a number')]);
  },
);

test('every script starts with the conversion', () => {
  expect(Object.values(scripts).filter(({ source }) => !source.startsWith(prelude))).toEqual([]);
});

test('round durations work on the server under test', async () => {
  const gear = await connect();
  const admin = createAdmin(gear);
  const limiter = gear.limiter('api', { algorithm: 'sliding-log', limit: 5, windowMs: 100_000_000 });
  const breaker = gear.breaker('payments');
  await admin.limiters.ban('api', 'abuser', { forMs: 100_000_000 });
  expect(await limiter.take('abuser')).toMatchObject({ allowed: false, degraded: false });
  // A circuit's key lives a day longer than its hold.
  await admin.breakers.trip('payments', { forMs: 100_000_000 - 86_400_000 });
  expect(await breaker.status()).toMatchObject({ state: 'open' });
});
