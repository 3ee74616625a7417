import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `check` gives something truthy, and returns it. A throw counts as "not yet". */
export async function until<T>(check: () => T | Promise<T>, what = 'a condition', timeoutMs = 25_000) {
  const deadline = performance.now() + timeoutMs;
  let cause: unknown;
  do {
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    await sleep(10);
  } while (performance.now() < deadline);
  throw new Error(`Gave up waiting for ${what}`, { cause });
}
