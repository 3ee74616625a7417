import { readFileSync } from 'node:fs';
import { createAdmin } from 'switchgear/admin';
import { connect, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { END, policiesOf } from './policies.js';

export const fixture = JSON.parse(readFileSync(new URL('v1.json', import.meta.url), 'utf8'));

/** The recorded heartbeats have ten seconds to live. This has them outlast any test, however slow the machine. */
const GRACE_MS = 600_000;
const SCORED_IN_REDIS_TIME = /}:(members|replicas|seen)$/;

/** Adds a field to every JSON object but those that are keyed by users' names. */
export function withNewFields(text) {
  const grow = (key, value) => (value?.constructor === Object && key !== 'limits' ? { ...value, later: 1 } : value);
  return text.replace(/{.*/s, (json) => JSON.stringify(JSON.parse(json, grow)));
}

/** The entry as a later release might write it. Declarations are the exception: see docs/internals/storage.md. */
function extended(key, entry) {
  const { type, hex, value } = entry;
  if (hex) return { ...entry, hex: type === 'list' ? hex.map((each) => `${each}ff007f`) : `${hex}ff007f` };
  if (type === 'string') return { ...entry, value: withNewFields(value) };
  if (type === 'list') return { ...entry, value: value.map(withNewFields) };
  if (key.startsWith('v1:bulkhead:')) return { ...entry, value: { ...value, 'later:1': 5e14 } };
  if (type === 'zset' || key.endsWith(':declarations')) return entry;
  const fields = Object.entries(value).map(([field, text]) => [field, withNewFields(text)]);
  return { ...entry, value: { ...Object.fromEntries(fields), ...(/:(meta|counters)$/.test(key) && { later: '1' }) } };
}

/** Moves every deadline that is in Redis's own time by `shiftMs`. Times from the injected clock stay as they are. */
async function write(redis, key, { type, ttlMs, hex, value }, shiftMs) {
  if (type === 'string' && hex) {
    const bytes = Buffer.from(hex, 'hex');
    bytes.writeUInt32LE(bytes.readUInt32LE() + shiftMs / 1000);
    await redis.set(key, bytes);
  } else if (type === 'string') {
    await redis.set(key, value);
  } else if (type === 'list') {
    await redis.rpush(key, ...(value ?? hex.map((each) => Buffer.from(each, 'hex'))));
  } else if (type === 'hash') {
    await redis.hset(key, value);
  } else {
    const shift = SCORED_IN_REDIS_TIME.test(key) ? shiftMs : 0;
    await redis.zadd(key, ...Object.entries(value).flatMap(([member, score]) => [score + shift, member]));
  }
  if (ttlMs !== null) await redis.pexpireat(key, fixture.redisTime + ttlMs + shiftMs);
}

/** Loads the fixture into a namespace of its own as if it had just been written, and connects a new replica to it. */
export async function openFixture(url, { extend = false } = {}) {
  const [redis, namespace, clock] = [rawRedis(url), uniqueNamespace(), testClock(END)];
  const [seconds] = await redis.time();
  const shiftMs = (seconds - Math.floor(fixture.redisTime / 1000)) * 1000 + GRACE_MS;
  await Promise.all(
    Object.entries(fixture.keys).map(([key, entry]) =>
      write(redis, `${namespace}:${key}`, extend ? extended(key, entry) : entry, shiftMs),
    ),
  );
  const gear = await connect({ redis: url, namespace, clock, replica: 'web-3' });
  const admin = createAdmin(gear, { actor: 'tester' });
  return { ...policiesOf(gear), gear, admin, clock, redis, namespace };
}
