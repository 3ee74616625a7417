// What must finish while timers are faked and nobody moves them. Each runner's test calls this.
const assert = require('node:assert/strict');
const { randomUUID } = require('node:crypto');
const { scheduler } = require('node:timers/promises');

const everyTenthOfASecond = { algorithm: 'token-bucket', limit: 1, windowMs: 100 };
const outcomeOf = (policy) => policy.execute(() => 'ran').catch((error) => error.code);

exports.onRedis = async ({ createSwitchgear }, redis) => {
  const gear = createSwitchgear({ redis, namespace: randomUUID(), timeoutMs: 10_000 });
  try {
    const limiter = gear.limiter('api', everyTenthOfASecond);
    const breaker = gear.breaker('api', { trip: { consecutiveFailures: 1 }, openMs: 100 });
    const bulkhead = gear.bulkhead('api', { maxConcurrent: 1, maxQueue: 1, maxWaitMs: 50 });
    await gear.ready();

    for (let take = 0; take < 2; take++) {
      const { allowed, degraded } = await limiter.take('user', { maxWaitMs: 10_000 });
      assert.deepEqual({ allowed, degraded }, { allowed: true, degraded: false });
    }

    await (await breaker.acquire()).failure();
    while ((await outcomeOf(breaker)) !== 'ran') await limiter.take('user', { maxWaitMs: 10_000 });

    const permit = await bulkhead.acquire();
    assert.equal(await outcomeOf(bulkhead), 'BULKHEAD_FULL');
    await permit.release();
    assert.equal(await outcomeOf(bulkhead), 'ran');
  } finally {
    await gear.close();
  }
};

/** `redis` accepts the connection and says nothing, so only a timer can end the wait. */
exports.onSilentRedis = async ({ createSwitchgear }, redis) => {
  const gear = createSwitchgear({ redis, timeoutMs: 20 });
  const { allowed, degraded } = await gear.limiter('api', everyTenthOfASecond).take('user');
  await gear.close();
  assert.deepEqual({ allowed, degraded }, { allowed: true, degraded: true });
};

/** Without Redis, the application's timers end the waits. `advance` moves them by some milliseconds. */
exports.inMemory = async ({ createSwitchgear, timeout }, advance) => {
  const gear = createSwitchgear({ redis: 'memory' });
  const limiter = gear.limiter('api', { ...everyTenthOfASecond, windowMs: 600_000 });
  const bulkhead = gear.bulkhead('api', { maxConcurrent: 1, maxQueue: 1, maxWaitMs: 600_000, maxHoldMs: 900_000 });
  await limiter.take('user');
  await bulkhead.acquire();
  const waits = Promise.all([
    limiter.take('user', { maxWaitMs: 900_000 }).then(({ allowed }) => allowed),
    outcomeOf(bulkhead),
    timeout(600_000)
      .execute(() => new Promise(() => {}))
      .catch((error) => error.code),
  ]);
  // An answer from memory may give way to the event loop, so the waits have begun only after real turns of it.
  for (let turn = 0; turn < 3; turn++) await scheduler.yield();
  await advance(600_001);
  assert.deepEqual(await waits, [true, 'BULKHEAD_FULL', 'TIMEOUT']);
  await gear.close();
};
