import assert from 'node:assert/strict';
import { Redis } from 'ioredis';
import { createSwitchgear } from 'switchgear';

const redis = new Redis(process.argv[2]);
const gear = createSwitchgear({ redis, timeoutMs: 10_000 });
await gear.ready();
const { allowed, degraded } = await gear.limiter('own', { algorithm: 'sliding-log', limit: 1, windowMs: 1000 }).take(1);
assert.deepEqual({ allowed, degraded }, { allowed: true, degraded: false });
await gear.close();
await redis.quit();
