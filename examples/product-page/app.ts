import express, { type Express } from 'express';
import { gather, type Policy, type Switchgear, timeout } from 'switchgear';
import { errorHandler } from 'switchgear/express';

type Lookup<Value> = (id: string, signal: AbortSignal) => Promise<Value>;

/** What the page depends on. */
export interface Services {
  catalog: Lookup<{ name: string; priceCents: number }>;
  reviews: Lookup<string[]>;
  stock: Lookup<number>;
}

export function productPage(gear: Switchgear, services: Services): Express {
  // Each dependency has its own breaker, so once one is known to be down, no page waits for it.
  const guard = (name: string, timeoutMs: number): Policy =>
    gear.pipeline(name, gear.breaker(name, {}), timeout(timeoutMs));
  const catalog = guard('catalog', 2000);
  const reviews = guard('reviews', 500);
  const stock = guard('stock', 500);

  const app = express();
  app.get('/products/:id', async ({ params: { id } }, response) => {
    const { values, degraded } = await gather({
      required: {
        product: (context) => catalog.execute(({ signal }) => services.catalog(id, signal), context),
      },
      optional: {
        reviews: {
          run: (context) => reviews.execute(({ signal }) => services.reviews(id, signal), context),
          default: [],
        },
        stock: { run: (context) => stock.execute(({ signal }) => services.stock(id, signal), context), default: null },
      },
    });
    // A cache must not keep serving the lesser page after the dependency is back.
    response.set('Cache-Control', degraded.length > 0 ? 'no-store' : 'max-age=60').json({ ...values, degraded });
  });
  return app.use(errorHandler());
}
