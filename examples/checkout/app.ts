import Fastify, { type FastifyInstance } from 'fastify';
import { isRefusal, type Switchgear } from 'switchgear';
import { errorHandler, rateLimit } from 'switchgear/fastify';
import { upstream } from 'switchgear/upstream';
import { charge, type Order, orderSchema, type Services } from './services.js';

export function checkout(gear: Switchgear, { providerUrl, queue }: Services): FastifyInstance {
  const second = { algorithm: 'token-bucket', limit: 10, windowMs: 1000 } as const;
  const day = { algorithm: 'fixed-window', limit: 1000, windowMs: 86_400_000 } as const;
  const limiter = gear.limiter('checkout', { rules: { second, day } });
  const payments = upstream(gear, 'payments', { bulkhead: { maxConcurrent: 10, maxWaitMs: 2000 } });

  // A real service takes the user from its authentication, never from a header the client sets.
  const onRequest = rateLimit({ limiter, subject: (request) => request.headers['x-user'] });
  const app = Fastify().setErrorHandler(errorHandler());
  return app.post<{ Body: Order }>('/checkout', { onRequest, schema: orderSchema }, ({ body: order }, reply) =>
    charge(payments, providerUrl, order).catch(async (error) => {
      if (!isRefusal(error)) throw error;
      return reply.code(202).send(await queue.add(order));
    }),
  );
}
