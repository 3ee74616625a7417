import { DelayedError, type Job, type Processor } from 'bullmq';
import type { Switchgear } from 'switchgear';

export interface Webhook {
  /** A real service checks a customer's URL before queueing it, so that it cannot name a private address. */
  url: string;
  event: unknown;
  /** The attempt that the job has reserved a slot for. A retry needs a slot of its own. */
  reservedFor?: number | undefined;
}

/** Jobs wake a little late, some more than others. A short wait evens that out. */
const MAX_WAIT_MS = 250;

/** A BullMQ processor that paces each host to `perSecond`, across all workers. A waiting job holds no worker. */
export function webhookSender(gear: Switchgear, perSecond: number): Processor<Webhook> {
  const hosts = gear.limiter('webhooks', { algorithm: 'token-bucket', limit: perSecond, windowMs: 1000, burst: 1 });
  // Slots are a timetable. After the queue was paused many are overdue at once, so what is sent is limited too.
  const sends = gear.limiter('webhook-sends', { algorithm: 'sliding-log', limit: perSecond, windowMs: 1000 });

  return async (job, token) => {
    const { host } = new URL(job.data.url);
    if (job.data.reservedFor !== job.attemptsMade) {
      const { allowed, delayMs, retryAfterMs } = await hosts.reserve(host);
      // An operator may have banned the host, with no end.
      if (!allowed) return postpone(job, Date.now() + (retryAfterMs ?? 60_000), token);
      if (delayMs > 0) {
        const slotAt = Date.now() + delayMs;
        await job.updateData({ ...job.data, reservedFor: job.attemptsMade });
        return postpone(job, slotAt, token);
      }
    }
    const { allowed, retryAfterMs } = await sends.take(host, { maxWaitMs: MAX_WAIT_MS });
    if (!allowed) {
      await job.updateData({ ...job.data, reservedFor: undefined });
      return postpone(job, Date.now() + (retryAfterMs ?? 60_000), token);
    }
    await deliver(job);
  };
}

/** BullMQ does not count this as an attempt. */
async function postpone(job: Job, until: number, token: string | undefined): Promise<never> {
  await job.moveToDelayed(until, token);
  throw new DelayedError();
}

/** If it throws, BullMQ retries by the job's `attempts` and `backoff`. The id lets a host drop a repeat. */
async function deliver({ id, data }: Job<Webhook>): Promise<void> {
  const response = await fetch(data.url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'webhook-id': String(id) },
    body: JSON.stringify(data.event),
    redirect: 'manual',
    signal: AbortSignal.timeout(10_000),
  });
  await response.body?.cancel();
  if (!response.ok) throw new Error(`The host answered ${response.status}`);
}
