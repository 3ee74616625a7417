import { yieldIfDue } from '../../client/core/timers.js';

/** Enough to hide the round trips, and few enough that other calls do not wait long behind them. */
const BATCH_SIZE = 200;

/** Like `Promise.all` over `items.map(work)`, but a batch at a time. It rejects only when no work is still running. */
export async function inBatches<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let start = 0; start < items.length; start += BATCH_SIZE) {
    const batch = items.slice(start, start + BATCH_SIZE).map(work);
    await Promise.allSettled(batch);
    results.push(...(await Promise.all(batch)));
    // Some work needs no answer from Redis.
    await yieldIfDue();
  }
  return results;
}
