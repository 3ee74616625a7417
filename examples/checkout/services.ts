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
  provider: {
    /** Charges once for each `idempotencyKey`, which is what makes it safe to retry. */
    charge(order: Order, options: { idempotencyKey: string; signal: AbortSignal }): Promise<{ status: 'paid' }>;
  };
  queue: {
    /** Keeps an order to be charged later. */
    add(order: Order): Promise<{ status: 'queued' }>;
  };
}
