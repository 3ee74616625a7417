import type { SubjectBulkhead } from 'switchgear';
import { expect } from 'vitest';

export const full = { code: 'BULKHEAD_FULL' };

export const settlesAt = (bulkhead: SubjectBulkhead, active: number, queued: number) =>
  expect.poll(() => bulkhead.status()).toMatchObject({ active, queued, degraded: false });

export const lossOf = async ({ signal }: { signal: AbortSignal }) => {
  await expect.poll(() => signal.aborted).toBe(true);
  return signal.reason.reason;
};
