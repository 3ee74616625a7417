import { CircuitOpenError, ConfigError, fallback, gather, isRefusal } from 'switchgear';
import { describe, expect, test, vi } from 'vitest';
import { always, elapse, failWith, finish, hang, useFakeClock } from './support.js';

useFakeClock();

const down = new Error('down');
const mistake = new ConfigError('cost', 'is wrong');

describe('fallback', () => {
  test('takes the errors that `when` names, and no others', async () => {
    const policy = fallback((error) => ({ queued: error }), { when: isRefusal });
    const open = new CircuitOpenError('payments');
    expect(await policy.execute(() => 'paid')).toBe('paid');
    expect(await policy.execute(failWith(open))).toEqual({ queued: open });
    await expect(policy.execute(failWith(down))).rejects.toBe(down);
  });

  test.each([408, 429, 500, 503])('takes a response of %i, and frees its connection', async (status) => {
    const cancel = vi.fn();
    const policy = fallback((failure) => `spare for ${failure.status}`, always);
    expect(await policy.execute(() => new Response(new ReadableStream({ cancel }), { status }))).toBe(
      `spare for ${status}`,
    );
    expect(cancel).toHaveBeenCalledOnce();
  });

  test.each([
    ['a 404', 404, fallback(() => 'spare', always)],
    ['a 409', 409, fallback(() => 'spare', always)],
    ['a 503 that `when` declines', 503, fallback(() => 'spare', { when: isRefusal })],
    ['a 503 that the handler passes on', 503, fallback((failure) => new Response(failure.body), always)],
  ])('leaves the body of %s to the caller', async (_, status, policy) => {
    expect(await (await policy.execute(() => new Response('why', { status }))).text()).toBe('why');
  });

  test('never takes a ConfigError or the caller’s abort', async () => {
    const policy = fallback(() => 'spare', always);
    const controller = new AbortController();
    const abort = () => {
      controller.abort();
      throw down;
    };
    await expect(policy.execute(failWith(mistake))).rejects.toBe(mistake);
    await expect(policy.execute(abort, { signal: controller.signal })).rejects.toBe(down);
  });

  test('passes on the handler’s error, but not the predicate’s', async () => {
    await expect(fallback(failWith('mine'), always).execute(failWith(down))).rejects.toBe('mine');
    await expect(fallback(() => 1, { when: failWith('bug') }).execute(failWith(down))).rejects.toBe(down);
  });
});

describe('gather', () => {
  test('runs dependencies side by side, and gives each failed optional one its default', async () => {
    const call = gather({
      required: { product: () => elapse(30).then(() => 'kettle') },
      optional: {
        reviews: { run: () => elapse(20).then(failWith(down)), default: [] },
        price: { run: () => elapse(30).then(() => 5), default: 0 },
        stock: { run: () => JSON.parse('{'), default: undefined },
      },
    });
    expect(await finish(call)).toStrictEqual({
      at: 30,
      value: {
        values: { product: 'kettle', reviews: [], price: 5, stock: undefined },
        degraded: ['reviews', 'stock'],
        errors: { reviews: down, stock: expect.any(SyntaxError) },
      },
    });
  });

  test('an optional dependency that answers 503 gets its default, and its connection is freed', async () => {
    const cancel = vi.fn();
    const [busy, missing] = [503, 404].map((status) => new Response(new ReadableStream({ cancel }), { status }));
    const { values, errors } = await gather({
      optional: { reviews: { run: () => busy, default: [] }, stock: { run: () => missing, default: 0 } },
    });
    expect(values.reviews).toEqual([]);
    expect(values.stock).toBe(missing);
    expect(errors.reviews).toBe(busy);
    expect(cancel).toHaveBeenCalledOnce();
  });

  test('a required failure rejects at once, aborts the rest and frees their responses', async () => {
    const cancel = vi.fn();
    const respond = () => new Response(new ReadableStream({ cancel }));
    const slow = vi.fn(hang);
    const call = gather({
      required: {
        product: () => elapse(10).then(failWith(down)),
        early: respond,
        late: () => elapse(20).then(respond),
      },
      optional: { slow: { run: slow, default: 0 } },
    });
    expect(await finish(call)).toEqual({ error: down, at: 10 });
    expect(slow.mock.calls[0][0].signal.reason).toBe(down);
    await vi.advanceTimersByTimeAsync(10);
    expect(cancel).toHaveBeenCalledTimes(2);
  });

  test('no default hides a ConfigError or the caller’s abort', async () => {
    await expect(gather({ optional: { a: { run: failWith(mistake), default: 0 } } })).rejects.toBe(mistake);
    const controller = new AbortController();
    const call = gather({ optional: { a: { run: hang, default: 0 } } }, { signal: controller.signal });
    controller.abort('gone');
    await expect(call).rejects.toBe('gone');
  });

  test.each([
    ['required.a', { required: { a: Promise.resolve(1) } }],
    ['optional.a.default', { optional: { a: { run: hang } } }],
    ['optional.a', { required: { a: hang }, optional: { a: { run: hang, default: 0 } } }],
    ['optionals', { optionals: {} }],
  ])('names a bad %s', async (field, dependencies) => {
    await expect(gather(dependencies as never)).rejects.toMatchObject({ name: 'ConfigError', field });
  });
});
