// Lets the tests of one file run at the same time. Vitest's own `onTestFinished` and `expect.poll` take the test that
// started last for the one that calls them, so these stand in for them.
import { AsyncLocalStorage } from 'node:async_hooks';
import { aroundEach, expect, onTestFinished, type TestContext } from 'vitest';

const runningTest = new AsyncLocalStorage<TestContext>();

/** Call it at the top of a file that uses `test.concurrent`. Such tests must not stall the process or replace globals. */
export function allowConcurrentTests() {
  aroundEach((runTest, context) => runningTest.run(context, runTest));
}

/** `onTestFinished`, in any test. */
export function atTestEnd(cleanUp: () => unknown) {
  const register = runningTest.getStore()?.onTestFinished ?? onTestFinished;
  register(async () => void (await cleanUp()));
}

/** `expect.poll`, in any test. */
export const poll: typeof expect.poll = (read, options) =>
  (runningTest.getStore()?.expect ?? expect).poll(read, options);
