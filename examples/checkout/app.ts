import Fastify, { type FastifyInstance } from 'fastify';
import { fallback, isRefusal, pipeline, retry, type Switchgear, timeout } from 'switchgear';
import { errorHandler, rateLimit } from 'switchgear/fastify';
import { type Order, orderSchema, type Services } from './services.js';

export function checkout(gear: Switchgear, { provider, queue }: Services): FastifyInstance {
  const second = { algorithm: 'token-bucket', limit: 10, windowMs: 1000 } as const;
  const day = { algorithm: 'fixed-window', limit: 1000, windowMs: 86_400_000 } as const;
  const limiter = gear.limiter('checkout', { rules: { second, day } });
  const slots = gear.bulkhead('payments', { maxConcurrent: 10, maxWaitMs: 2000 });
  const circuit = gear.breaker('payments', { trip: { consecutiveFailures: 5 }, openMs: 30_000 });
  const payments = gear.pipeline('payments', slots, circuit, retry({ maxRetries: 2, baseDelayMs: 100 }), timeout(3000));

  // A real service takes the user from its authentication, never from a header the client sets.
  const onRequest = rateLimit({ limiter, subject: (request) => request.headers['x-user'] });
  const app = Fastify().setErrorHandler(errorHandler());
  return app.post<{ Body: Order }>('/checkout', { onRequest, schema: orderSchema }, async ({ body: order }, reply) => {
    const orQueue = fallback(() => queue.add(order), { when: isRefusal });
    const outcome = await pipeline(orQueue, payments).execute(({ signal }) =>
      provider.charge(order, { idempotencyKey: order.id, signal }),
    );
    return reply.code(outcome.status === 'queued' ? 202 : 200).send(outcome);
  });
}
