// Ten seconds in the life of a small fleet, which leave every kind of state in Redis and send every kind of message.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { createSwitchgear, fallback } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { until } from '../support/until.js';
import { END, limiters, ODD_NAME, ODD_SUBJECT, policiesOf, START } from './policies.js';

const crash = fileURLToPath(new URL('crash.program.ts', import.meta.url));
const declined = Object.assign(new Error('declined'), { code: 'ECONNRESET' });
const fail = async (breaker) => (await breaker.acquire()).failure(declined);
const succeed = async (breaker) => (await breaker.acquire()).success();

/** Plays the scenario, and resolves to what `read` makes of Redis while the fleet is still running. */
export async function play(redis, namespace, read) {
  execFileSync(process.execPath, ['--import', 'tsx', crash, redis, namespace], { timeout: 20_000 });
  let now = START;
  const fleet = ['web-1', 'web-2'].map((replica) =>
    createSwitchgear({ redis, namespace, replica, clock: () => now, timeoutMs: 10_000 }),
  );
  const ready = () => Promise.all(fleet.map((gear) => gear.ready()));
  try {
    await ready();
    const [one, two] = fleet.map(policiesOf);
    const stage = { one, two, ready, admin: createAdmin(fleet[0], { actor: 'ops' }) };
    const acts = [limiting(stage), breaking(stage), queueing(stage), patching(stage, fleet)];
    for (const time of [START, START + 1000, END]) {
      now = time;
      for (const act of acts) await act.next();
    }
    await fleet[0]
      .limiter('monthly', { algorithm: 'fixed-window', limit: 1e12, period: 'month', warnAt: 1e-12 })
      .take('user');
    const paced = fleet[0].limiter('paced', { algorithm: 'token-bucket', limit: 1, windowMs: 60_000 });
    const [slot] = await Promise.all([paced.reserve('host'), paced.reserve('host')]);
    await paced.settle(slot, 0);
    // A heartbeat hands in the counters.
    await ready();
    return await read();
  } finally {
    await Promise.all(fleet.map((gear) => gear.close()));
  }
}

// Each act starts at START, and resumes at START + 1000 and at END.

async function* limiting({ one: { limiter }, admin }) {
  await limiter('bucket').take('user', { cost: 15 });
  await limiter('yearly').take('user', { cost: 999_999_999 });
  await limiter('log').take('user');
  yield;
  await limiter('log').take('user', { cost: 2 });
  await limiter('window').take('user', { cost: 3 });
  await limiter(ODD_NAME).take(ODD_SUBJECT, { cost: 4 });
  for (let i = 0; i < 3; i++) await limiter('logins').take('user');
  await limiter('tenants').take('acme', { member: 'calm' });
  for (let i = 0; i < 4; i++) await limiter('tenants').take('acme', { member: ODD_SUBJECT });
  yield;
  for (const name of ['bucket', 'yearly', 'log']) await limiter(name).take('user');
  for (const name of ['bucket', 'window', 'log']) {
    const { burst, limit } = limiters[name];
    const cost = burst ?? limit;
    await limiter(name).settle(await limiter(name).take('debtor', { cost }), cost + 4);
  }
  const limits = { default: { limit: 100, burst: 200 } };
  await admin.limiters.override('bucket', 'trial', { limits, forMs: 3_600_000, reason: 'a trial' });
  await limiter('bucket').take('trial', { cost: 50 });
  await admin.limiters.override('bucket', 'partner', { limits });
  await admin.limiters.ban('bucket', 'partner', { forMs: 60_000 });
  await admin.limiters.ban('bucket', ODD_SUBJECT, { reason: 'scraping "naïvely"' });
}

async function* breaking({ one: { breaker }, two, admin, ready }) {
  await fail(breaker('probing'));
  await succeed(breaker('rate'));
  await fail(breaker('rate'));
  const slow = await breaker('rate').acquire();
  await succeed(two.breaker('quorum'));
  for (const name of ['held', 'bypassed', ODD_NAME]) breaker(name);
  await ready();
  yield;
  await slow.success();
  await fail(breaker('probing'));
  await fail(breaker('open'));
  await fail(breaker(ODD_NAME).for(ODD_SUBJECT));
  await admin.breakers.trip('held', { reason: 'maintenance' });
  const saved = await admin.export();
  const holds = saved.entries.filter(({ name }) => name === 'held');
  await admin.import({ ...saved, entries: holds.map((hold) => ({ ...hold, allSubjects: true })) });
  await admin.breakers.bypass('bypassed', { forMs: 60_000, reason: 'false alarm' });
  await admin.breakers.trip(ODD_NAME, { subject: 'db:5432', forMs: 60_000 });
  yield;
  for (const name of ['streak', 'streak', 'quorum', 'quorum', 'rate']) await fail(breaker(name));
  await succeed(breaker('rate'));
  await succeed(breaker('probing'));
  await breaker('probing').acquire();
}

async function* queueing({ one, two, admin }) {
  const pool = one.bulkhead('pool');
  const queued = (count) => until(async () => (await pool.status()).queued === count);
  const [revoked] = (await admin.bulkheads.get('pool')).permits;
  await two.bulkhead('pool').acquire();
  const promoted = pool.acquire();
  await queued(1);
  yield;
  await admin.bulkheads.revoke('pool', revoked.id, { reason: 'stuck' });
  await promoted;
  yield;
  for (const [index, replica] of [two, one].entries()) {
    // Refused when the fleet closes.
    replica.bulkhead('pool').acquire().catch(String);
    await queued(index + 1);
  }
  await one.bulkhead(ODD_NAME).for(ODD_SUBJECT).acquire();
  await (await one.bulkhead('adaptive').acquire()).release();
}

async function* patching({ one, admin, ready }, [first, second]) {
  one.limiter('patched');
  // As during a deploy: another declaration, which the patch of `burst` does not fit.
  second.limiter('patched', { algorithm: 'fixed-window', limit: 10, windowMs: 60_000 });
  const checkout = first.pipeline('checkout', fallback(String, { when: () => true }));
  await checkout.execute(() => Promise.reject(declined));
  await ready();
  yield;
  await admin.limiters.patch('patched', { options: { limit: 3 }, reason: 'overload' });
  await admin.limiters.patch('patched', { options: { burst: 7 }, forMs: 60_000 });
  yield;
  await admin.breakers.patch('streak', { options: { openMs: 5000 }, forMs: 60_000 });
}
