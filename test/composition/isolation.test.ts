import { BulkheadFullError, pipeline, TimeoutError, timeout } from 'switchgear';
import { expect, test } from 'vitest';
import { connect, connectFleet } from '../support/gear.js';

function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

test('one saturated bulkhead leaves another untouched', async () => {
  const [here, there] = (await connectFleet(2)).map((gear) => ({
    reports: gear.bulkhead('reports', { maxConcurrent: 2, maxQueue: 2, maxWaitMs: 60_000 }),
    payments: gear.bulkhead('payments', { maxConcurrent: 2, maxQueue: 0 }),
  }));
  const { open, opened } = gate();
  const stuck = [here, there, here, there].map(({ reports }) => reports.execute(() => opened));
  await expect.poll(() => here.reports.status()).toMatchObject({ active: 2, queued: 2 });
  await expect(there.reports.execute(() => 'report')).rejects.toThrow(BulkheadFullError);

  expect(await Promise.all([here, there].map(({ payments }) => payments.execute(() => 'paid')))).toEqual([
    'paid',
    'paid',
  ]);
  expect(await there.reports.status()).toMatchObject({ active: 2, queued: 2 });
  open();
  await Promise.all(stuck);
});

test('a full bulkhead is no failure of the dependency', async () => {
  const gear = await connect();
  const circuit = gear.breaker('db', { trip: { consecutiveFailures: 1 } });
  const guarded = pipeline(circuit, gear.bulkhead('db', { maxConcurrent: 0, maxQueue: 0 }));
  await expect(guarded.execute(() => 'row')).rejects.toThrow(BulkheadFullError);
  expect(await circuit.status()).toMatchObject({ state: 'closed', consecutiveFailures: 0 });
});

test('work that outlives its timeout is one failure, and keeps its permit until it ends', async () => {
  const gear = await connect();
  const [slots, circuit] = [gear.bulkhead('db', { maxConcurrent: 1, maxQueue: 0 }), gear.breaker('db', {})];
  const guarded = pipeline(slots, circuit, timeout(5));
  const { open, opened } = gate();
  await expect(guarded.execute(() => opened.then(() => Promise.reject(new Error('late'))))).rejects.toThrow(
    TimeoutError,
  );
  await expect(guarded.execute(() => 'row')).rejects.toThrow(BulkheadFullError);
  open();
  await expect.poll(() => slots.status()).toMatchObject({ active: 0 });
  expect(await circuit.status()).toMatchObject({ consecutiveFailures: 1 });
});
