// One replica's requests in fair order, for deciding without Redis. lua/bulkhead/fair-index.lua has the same rules.

/** What fair order ranks a call by. */
export interface Claim {
  readonly priority: number;
  readonly tenant: string | undefined;
}

import { Heap } from './heap.js';

/**
 * A tenant with none of this many latest grants counts as served just before them. That bounds what is remembered, and
 * how long a stream of new tenants can keep another waiting.
 */
const RECENT_GRANTS = 1000;

interface Waiter {
  readonly request: Claim;
  readonly priority: number;
  readonly arrival: number;
}

const inTurn = (a: Waiter, b: Waiter): number => b.priority - a.priority || a.arrival - b.arrival;

class Tenant {
  readonly holders = new Set<Claim>();
  /** The same waiters, from each end of the tenant's line. */
  readonly fromFront = new Heap(inTurn);
  readonly fromBack = new Heap<Waiter>((a, b) => inTurn(b, a));

  /** `servedAt` is the number of the grant that it counts as last served by. */
  constructor(public servedAt: number) {}

  /** These two are read only while it has a waiter. */
  get first(): Waiter {
    return this.fromFront.first as Waiter;
  }

  get last(): Waiter {
    return this.fromBack.first as Waiter;
  }

  get waiting(): number {
    return this.fromFront.size;
  }

  get held(): number {
    return this.holders.size;
  }
}

const servedFirst = (a: Tenant, b: Tenant): number =>
  b.first.priority - a.first.priority ||
  a.held - b.held ||
  a.servedAt - b.servedAt ||
  a.first.arrival - b.first.arrival;

const displacedFirst = (a: Tenant, b: Tenant): number =>
  a.last.priority - b.last.priority || b.waiting - a.waiting || b.held - a.held || b.last.arrival - a.last.arrival;

export class FairQueue<Request extends Claim> {
  readonly #tenants = new Map<string | undefined, Tenant>();
  readonly #waiters = new Map<Request, Waiter>();
  /** Both hold the tenants that have a waiter. */
  readonly #toServe = new Heap(servedFirst);
  readonly #toDisplace = new Heap(displacedFirst);
  /** The number of each tenant's latest grant, oldest first. It outlasts the tenant's calls. */
  readonly #served = new Map<string | undefined, number>();
  #arrivals = 0;
  #grants = 0;

  /** The waiter that gets the next free place. */
  get next(): Request | undefined {
    return this.#toServe.first?.first.request as Request | undefined;
  }

  /** The waiter that makes way for a new call, if any. The new call counts as waiting, and loses a tie. */
  displacedBy({ priority, tenant }: Claim): Request | undefined {
    const other = this.#toDisplace.first;
    if (other === undefined) return undefined;
    const { waiting = 0, held = 0 } = this.#tenants.get(tenant) ?? {};
    const advantage = priority - other.last.priority || other.waiting - (waiting + 1) || other.held - held;
    return advantage > 0 ? (other.last.request as Request) : undefined;
  }

  wait(request: Request): void {
    const waiter = { request, priority: request.priority, arrival: ++this.#arrivals };
    this.#move(request, (tenant) => {
      this.#waiters.set(request, waiter);
      tenant.fromFront.add(waiter);
      tenant.fromBack.add(waiter);
    });
  }

  hold(request: Request): void {
    this.#move(request, (tenant) => {
      tenant.holders.add(request);
      tenant.servedAt = ++this.#grants;
    });
    this.#served.delete(request.tenant);
    this.#served.set(request.tenant, this.#grants);
    if (this.#served.size > RECENT_GRANTS) this.#served.delete(this.#served.keys().next().value);
  }

  remove(request: Request): void {
    if (this.#tenants.has(request.tenant)) this.#move(request);
  }

  #newTenant(name: string | undefined): Tenant {
    return new Tenant(Math.max(this.#served.get(name) ?? 0, this.#grants - RECENT_GRANTS));
  }

  /** Takes the request from wherever it is, lets `place` put it somewhere, and puts its tenant in order again. */
  #move(request: Request, place?: (tenant: Tenant) => void): void {
    const tenant = this.#tenants.get(request.tenant) ?? this.#newTenant(request.tenant);
    this.#toServe.remove(tenant);
    this.#toDisplace.remove(tenant);

    const waiter = this.#waiters.get(request);
    if (waiter) {
      this.#waiters.delete(request);
      tenant.fromFront.remove(waiter);
      tenant.fromBack.remove(waiter);
    }
    tenant.holders.delete(request);
    place?.(tenant);

    if (tenant.waiting > 0) {
      this.#toServe.add(tenant);
      this.#toDisplace.add(tenant);
    }
    if (tenant.waiting + tenant.held > 0) this.#tenants.set(request.tenant, tenant);
    else this.#tenants.delete(request.tenant);
  }
}
