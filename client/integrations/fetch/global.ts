// `resilientFetch` sends through the global `fetch`, so that mocks and tracers see its requests. An application may also
// have replaced the global with a function that calls `resilientFetch`, and then each request comes back to it.

import { AsyncLocalStorage } from 'node:async_hooks';
import { sharedByCopies } from '../../core/copies.js';
import { ConfigError } from '../../core/errors.js';

type Fetch = typeof fetch;
type Target = Pick<Request, 'method' | 'url'>;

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
function targetOf({ method, url }: Target): string {
  return `${method} ${url.split('?', 1)[0]}`;
}

/** False for a mock or a wrapper that was installed after the package was loaded. */
export const isBuiltIn = (send: Fetch): boolean => send === fetchAtLoad;

/** Runs `call`, which hands `request` to `send`. */
export function sendThrough(send: Fetch, request: Target, call: () => Promise<Response>): Promise<Response> {
  // Before Node 24, the first use of an `AsyncLocalStorage` slows every promise in the process.
  if (isBuiltIn(send)) return call();
  return track({ target: targetOf(request), tried: [send], isPending: true }, call);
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
export function sendIfReturned(
  earlier: Fetch,
  request: Target,
  call: (send: Fetch) => Promise<Response>,
): Promise<Response> | undefined {
  const sending = sendings.getStore();
  if (!sending?.isPending || sending.target !== targetOf(request)) return undefined;
  const send = [earlier, fetchAtLoad].find((each) => !sending.tried.includes(each));
  if (send === undefined) throw new ConfigError('globalThis.fetch', 'must be replaced after switchgear is imported');
  return track({ ...sending, tried: [...sending.tried, send] }, () => call(send));
}
