export interface Order {
  id: string;
  amountCents: number;
}

export const orderSchema = {
  body: {
    type: 'object',
    required: ['id', 'amountCents'],
    properties: { id: { type: 'string', minLength: 1 }, amountCents: { type: 'integer', minimum: 1 } },
  },
};

/** What the checkout depends on. */
export interface Services {
  providerUrl: string;
  queue: {
    /** Keeps an order to be charged later. */
    add(order: Order): Promise<{ status: 'queued' }>;
  };
}

/** The provider charges once for each `Idempotency-Key`, so it is safe to retry an order, or to queue it. */
export async function charge(send: typeof fetch, providerUrl: string, order: Order): Promise<{ status: 'paid' }> {
  const headers = { 'content-type': 'application/json', 'idempotency-key': encodeURIComponent(order.id) };
  const response = await send(providerUrl, { method: 'POST', headers, body: JSON.stringify(order) });
  await response.body?.cancel();
  if (!response.ok) throw new Error(`The provider answered ${response.status}`);
  return { status: 'paid' };
}
