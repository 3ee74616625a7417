// `resilientFetch` sends through the global `fetch`, so that mocks and tracers see its requests. An application may also
// have replaced the global with a function that calls `resilientFetch`, and then each request comes back to it.

import { AsyncLocalStorage } from 'node:async_hooks';
import { sharedByCopies } from '../../../core/copies.js';
import { ConfigError } from '../../../core/errors.js';

type Fetch = typeof fetch;

/** A request that has been handed to a replaced `fetch`. */
interface Sending {
  target: string;
  /** The functions that it has been through. */
  tried: Fetch[];
  isPending: boolean;
}

const fetchAtLoad = sharedByCopies('fetchAtLoad', () => globalThis.fetch);
const sendings = sharedByCopies('sendings', () => new AsyncLocalStorage<Sending>());

/** Leaves the query out, since a wrapper may add to it each time. */
function targetOf({ method, url }: Request): string {
  return `${method} ${url.split('?', 1)[0]}`;
}

export function sendThrough(send: Fetch, request: Request, init: RequestInit): Promise<Response> {
  // Before Node 24, the first use of an `AsyncLocalStorage` slows every promise in the process.
  if (send === fetchAtLoad) return send(request, init);
  return track({ target: targetOf(request), tried: [send], isPending: true }, () => send(request, init));
}

async function track(sending: Sending, send: () => Promise<Response>): Promise<Response> {
  try {
    return await sendings.run(sending, send);
  } finally {
    sending.isPending = false;
  }
}

/**
 * If `request` has come back, it is already inside a policy, and this sends it on with an older `fetch`: `earlier`, or
 * else the one that was there when the package was loaded. Any other request gives `undefined`.
 */
export function sendIfReturned(earlier: Fetch, request: Request, init: RequestInit): Promise<Response> | undefined {
  const sending = sendings.getStore();
  if (!sending?.isPending || sending.target !== targetOf(request)) return undefined;
  const send = [earlier, fetchAtLoad].find((each) => !sending.tried.includes(each));
  if (send === undefined) throw new ConfigError('globalThis.fetch', 'must be replaced after switchgear is imported');
  return track({ ...sending, tried: [...sending.tried, send] }, () => send(request, init));
}
