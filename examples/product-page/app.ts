import express, { type Express } from 'express';
import { gather, type Switchgear } from 'switchgear';
import { errorHandler } from 'switchgear/express';
import { upstream } from 'switchgear/upstream';

/** The base URL of each service that the page depends on. */
export type Services = Record<'catalog' | 'reviews' | 'stock', string>;

export function productPage(gear: Switchgear, services: Services): Express {
  // Each dependency has its own breaker, so once one is known to be down, no page waits for it.
  function lookup(name: keyof Services, totalTimeoutMs: number) {
    const send = upstream(gear, name, { totalTimeoutMs, until: 'body' });
    return async (id: string, signal: AbortSignal): Promise<unknown> => {
      const response = await send(`${services[name]}?id=${encodeURIComponent(id)}`, { signal });
      if (response.ok) return response.json();
      await response.body?.cancel();
      throw new Error(`${name} answered ${response.status}`);
    };
  }
  const [catalog, reviews, stock] = [lookup('catalog', 2000), lookup('reviews', 500), lookup('stock', 500)];

  const app = express();
  app.get('/products/:id', async ({ params: { id } }, response) => {
    const { values, degraded } = await gather({
      required: { product: ({ signal }) => catalog(id, signal) },
      optional: {
        reviews: { run: ({ signal }) => reviews(id, signal), default: [] },
        stock: { run: ({ signal }) => stock(id, signal), default: null },
      },
    });
    // A cache must not keep serving the lesser page after the dependency is back.
    response.set('Cache-Control', degraded.length > 0 ? 'no-store' : 'max-age=60').json({ ...values, degraded });
  });
  return app.use(errorHandler());
}
