import { Queue, Worker } from 'bullmq';
import { createSwitchgear } from 'switchgear';
import { standIn } from '../stand-in.js';
import { type Webhook, webhookSender } from './app.js';

const { REDIS_URL, JOBS = '100' } = process.env;
if (!REDIS_URL) throw new Error('BullMQ needs Redis. Set REDIS_URL, for example to redis://127.0.0.1:7421');

const gear = createSwitchgear({ redis: REDIS_URL });
const connection = { url: REDIS_URL };
const queue = new Queue<Webhook>('example-webhooks', {
  connection,
  defaultJobOptions: { attempts: 5, backoff: { type: 'exponential', delay: 1000 }, removeOnComplete: true },
});
const worker = new Worker(queue.name, webhookSender(gear, 20), { connection, concurrency: 10 });
worker.on('completed', ({ id, attemptsStarted }) => console.log(`Sent job ${id}, reschedules: ${attemptsStarted - 1}`));
worker.on('failed', (job, error) => console.log(`Job ${job?.id} failed: ${error.message}`));
worker.on('error', console.error);

// The worker closes first, since its running jobs still use the client.
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.once(signal, () => worker.close().then(() => Promise.all([queue.close(), gear.close()])));
}

// A stand-in for a customer's host, and a backlog for it.
const url = await standIn((_request, response) => response.writeHead(204).end());
await queue.addBulk(
  Array.from({ length: Number(JOBS) }, (_, order) => ({ name: 'paid', data: { url, event: { order } } })),
);
