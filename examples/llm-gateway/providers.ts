import type { FetchCallOptions, Switchgear } from 'switchgear';
import { upstream } from 'switchgear/upstream';

/** A service that speaks OpenAI's chat completions. */
export interface Provider {
  name: string;
  url: string;
  apiKey: string;
  model: string;
}

/** Asks for a streamed completion. It resolves at the response's headers. */
export type Complete = (request: object, signal: AbortSignal, caller: FetchCallOptions) => Promise<Response>;

export function guardProvider(gear: Switchgear, { name, url, apiKey, model }: Provider): Complete {
  const send = upstream(gear, name, {
    until: 'body',
    timeoutMs: 30_000,
    // The fleet finds how many streams the provider can take, and shares them by priority and tenant.
    bulkhead: { adaptive: true, minConcurrent: 2, maxConcurrent: 200, order: 'fair', maxWaitMs: 10_000 },
    // A probe lasts as long as its stream.
    breaker: { trip: { failureRate: 0.5, minimumCalls: 50, windowMs: 60_000 }, probes: 3, probeTimeoutMs: 120_000 },
  });

  const headers = { authorization: `Bearer ${apiKey}`, 'content-type': 'application/json' };
  return (request, signal, caller) => {
    const body = JSON.stringify({ ...request, model, stream: true, stream_options: { include_usage: true } });
    return send(url, { method: 'POST', headers, body, signal }, caller);
  };
}

/** Any other bad status is the provider's trouble or ours, such as an expired key. */
const CUSTOMER_MISTAKES = [400, 413, 422];

/** Asks `backup` if `primary` is refused, fails or has a bad status. A stream that has begun is never replaced. */
export function failOver(primary: Complete, backup: Complete): Complete {
  return async (request, signal, caller) => {
    const response = await primary(request, signal, caller).catch(() => undefined);
    if (response && (response.ok || isCustomerMistake(response))) return response;
    await discard(response);
    return backup(request, signal, caller);
  };
}

export const isCustomerMistake = ({ status }: Response): boolean => CUSTOMER_MISTAKES.includes(status);

/** Frees the connection. That fails only if it has already broken. */
export const discard = async (response?: Response): Promise<void> => response?.body?.cancel().catch(() => {});
