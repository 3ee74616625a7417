import type { AsyncResource } from 'node:async_hooks';
import type { CallTrace } from '../fleet/channels.js';
import type { Denial } from '../fleet/shared-policy.js';

/** What a fair bulkhead orders a call by. */
export interface Claim {
  readonly priority: number;
  readonly tenant: string | undefined;
}

/** One call's request for a permit, from its arrival until its place is given up. */
export interface PermitRequest extends Claim {
  readonly id: string;
  /** The list that it is in, which is its state. It has ended once it is in none. */
  list: RequestList | undefined;
  previous: PermitRequest | undefined;
  next: PermitRequest | undefined;
  /** When it arrived, and later when it was granted, on the runtime's `timers`. */
  since: number;
  /** When it was granted, on the clock that scripts decide on. */
  grantedAt: number;
  /** The caller has been let through. Under `shadow`, that is no proof of a place. */
  started: boolean;
  /** Redis has, or may have, a record of it. */
  known: boolean;
  /** It is in a script call that has not been answered. */
  inFlight: boolean;
  degraded: boolean;
  /** Redis counted it as a holder in its last answer about it. */
  counted: boolean;
  /** It has run while Redis was down, and Redis has not counted it since. */
  ranInOutage: boolean;
  /** Set by the first release. */
  released: Promise<void> | undefined;
  /** Stops watching the caller's signal. */
  unwatch: (() => void) | undefined;
  /** A refusal that its caller has yet to pick up. */
  denial: Denial | undefined;
  /** The caller's async context. Only kept for a shadow call that runs while its request waits. */
  caller: AsyncResource | undefined;
  controller: AbortController | undefined;
  readonly trace: CallTrace | undefined;
  readonly resolve: (request: PermitRequest) => void;
  readonly reject: (reason: unknown) => void;
}

export function newRequest(
  id: string,
  { priority, tenant }: Claim,
  since: number,
  trace: CallTrace | undefined,
  resolve: PermitRequest['resolve'],
  reject: PermitRequest['reject'],
): PermitRequest {
  return {
    id,
    priority,
    tenant,
    list: undefined,
    previous: undefined,
    next: undefined,
    since,
    grantedAt: 0,
    started: false,
    known: false,
    inFlight: false,
    degraded: false,
    counted: false,
    ranInOutage: false,
    released: undefined,
    unwatch: undefined,
    denial: undefined,
    caller: undefined,
    controller: undefined,
    trace,
    resolve,
    reject,
  };
}

/** Aborts the permit's signal. It is built on first use, since that costs more than the rest of a call. */
export function controllerOf(request: PermitRequest): AbortController {
  request.controller ??= new AbortController();
  return request.controller;
}

/** Requests in order of joining. A `Set` would do, but finding its first entry slows as earlier ones are deleted. */
export class RequestList {
  #first: PermitRequest | undefined;
  #last: PermitRequest | undefined;
  #size = 0;

  get first(): PermitRequest | undefined {
    return this.#first;
  }

  get size(): number {
    return this.#size;
  }

  /** Takes the request out of any other list. */
  add(request: PermitRequest): void {
    request.list?.remove(request);
    request.list = this;
    request.previous = this.#last;
    if (this.#last) this.#last.next = request;
    else this.#first = request;
    this.#last = request;
    this.#size++;
  }

  remove(request: PermitRequest): void {
    const { previous, next } = request;
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    request.list = request.previous = request.next = undefined;
    this.#size--;
  }

  /** A copy, which stays whole while requests move. */
  front(count = Infinity): PermitRequest[] {
    const requests = new Array<PermitRequest>(Math.min(count, this.#size));
    for (let i = 0, request = this.#first; request && i < count; request = request.next) requests[i++] = request;
    return requests;
  }
}
