// What `gear.bulkhead` returns, and one client's set of bulkheads. A call starts here:
//
//   1. `execute` or `acquire` checks the call, and finds the semaphore of its bulkhead or subject.
//   2. semaphore.ts adds a request to its table (requests.ts), and picks who decides: Redis, or local.ts in an outage.
//   3. sync.ts sends the new requests and the releases to Redis in one script call (script.ts).
//   4. The reply grants, queues or refuses each request in the table. A grant or a refusal answers the caller here.
//   5. When the call ends, its release goes to Redis by steps 2 and 3.

import { Type } from '@sinclair/typebox';
import { Context, onAbort } from '../core/context.js';
import { OverloadedError } from '../core/errors.js';
import { checkResult, type ExecuteOptions, type Guarded } from '../core/policy.js';
import { performance, yieldIfDue } from '../core/timers.js';
import { checkSubject, validate } from '../core/validate.js';
import { traceCall } from '../fleet/channels.js';
import type { Runtime } from '../fleet/runtime.js';
import { SharedPolicy } from '../fleet/shared-policy.js';
import { CallMeter } from './adaptive.js';
import { BusyReporter } from './busy-reports.js';
import { type BulkheadPolicy, bulkheadKind, type SubjectCap, subjectCapOf } from './options.js';
import { controllerOf, type PermitRequest } from './requests.js';
import { newSemaphoreSet, type Semaphore, type SemaphoreSet, semaphoreOf } from './semaphore.js';
import type {
  AcquireOptions,
  Bulkhead,
  BulkheadOptions,
  BulkheadPermit,
  BulkheadStatus,
  LoadOutcome,
  SubjectBulkhead,
} from './types.js';

/** Runs calls through one semaphore. That exists only while it has calls, so it is looked up at each use. */
class SubjectHandle implements SubjectBulkhead {
  readonly name: string;
  readonly #semaphores: SemaphoreSet;
  readonly #policy: BulkheadPolicy;
  readonly #subject: string | undefined;
  readonly #key: string;
  readonly #cap: SubjectCap | undefined;

  constructor(semaphores: SemaphoreSet, policy: BulkheadPolicy, subject?: string, cap?: SubjectCap) {
    this.name = policy.name;
    this.#semaphores = semaphores;
    this.#policy = policy;
    this.#subject = subject;
    this.#key = policy.keyOf(subject);
    this.#cap = cap;
  }

  async execute<T>(fn: Guarded<T>, options?: ExecuteOptions): Promise<T> {
    const context = Context.of(fn, options);
    const signal = context.abortSignal;
    signal?.throwIfAborted();
    if (this.#isOverloaded()) return this.#refuseAsOverloaded();

    const meter = this.#newMeter();
    const semaphore = this.#semaphore();
    const request = await semaphore.acquire(context, this.#cap);
    const turn = yieldIfFromMemory(request);
    if (turn) await turn;
    semaphore.table.deliver(request);

    // The permit is held until `fn` ends, and also any work that a timeout inside it has given up on.
    // The release is not awaited: a slow Redis would delay the caller's answer, and an outer timeout replace it.
    let running = 1;
    const finished = (): void => {
      running--;
      if (running === 0) semaphore.release(request);
    };
    const track = (work: Promise<unknown>): void => {
      running++;
      work.then(finished, finished);
      context.track?.(work);
    };
    try {
      signal?.throwIfAborted();
      request.controller?.signal.throwIfAborted();
      meter?.start();
      const value = checkResult(await fn(context.with({ signal: () => signalOf(request, signal), track })));
      if (meter) semaphore.record(request, meter.judge(signal, false, value), meter.latencyMs, value);
      return value;
    } catch (error) {
      if (meter) semaphore.record(request, meter.judge(signal, true, error), meter.latencyMs, error);
      throw error;
    } finally {
      finished();
    }
  }

  async acquire(options?: AcquireOptions): Promise<BulkheadPermit> {
    const context = Context.from(options);
    context.abortSignal?.throwIfAborted();
    if (this.#isOverloaded()) return this.#refuseAsOverloaded();

    const semaphore = this.#semaphore();
    const request = await semaphore.acquire(context, this.#cap);
    const turn = yieldIfFromMemory(request);
    if (turn) await turn;
    semaphore.table.deliver(request);
    return new Permit(semaphore, request, this.#newMeter());
  }

  async status(): Promise<BulkheadStatus> {
    const starting = this.#policy.runtime.beginCall(this.name);
    if (starting) await starting;
    return this.#semaphore().status(this.#cap);
  }

  #semaphore(): Semaphore {
    return semaphoreOf(this.#semaphores, this.#policy, this.#subject, this.#key);
  }

  /** Only an adaptive cap needs to know how calls went. */
  #newMeter(): CallMeter | undefined {
    return this.#policy.settings.adaptive ? new CallMeter(this.#policy) : undefined;
  }

  /** Ask this before making a semaphore: one made for a refused call would never be forgotten. */
  #isOverloaded(): boolean {
    const { runtime, settings } = this.#policy;
    return !settings.shadow && runtime.isOverloaded(this.#semaphores.pending);
  }

  async #refuseAsOverloaded(): Promise<never> {
    const error = new OverloadedError(this.name);
    traceCall(this.#policy, this.#subject)?.failed(error);
    await yieldIfDue();
    throw error;
  }
}

/** A request that Redis has a record of has waited for a turn of the event loop already. */
function yieldIfFromMemory(request: PermitRequest): Promise<void> | undefined {
  return request.inRedis ? undefined : yieldIfDue();
}

/** The permit's signal, made to abort with `outer` too until the permit is released. */
function signalOf(request: PermitRequest, outer: AbortSignal | undefined): AbortSignal {
  const controller = controllerOf(request);
  if (outer?.aborted) controller.abort(outer.reason);
  else if (outer && !request.released) request.unwatch = onAbort(outer, () => controller.abort(outer.reason));
  return controller.signal;
}

const OutcomeSchema = Type.Union([Type.Literal('success'), Type.Literal('overload'), Type.Literal('ignore')]);

/** What `acquire` returns. Its functions need no `this`, so `const { release } = permit` works. */
class Permit implements BulkheadPermit {
  readonly #request: PermitRequest;
  readonly id: string;
  readonly degraded: boolean;
  readonly setOutcome: BulkheadPermit['setOutcome'];
  readonly release: () => Promise<void>;
  declare readonly [Symbol.asyncDispose]: () => Promise<void>;

  constructor(semaphore: Semaphore, request: PermitRequest, meter: CallMeter | undefined) {
    let outcome: LoadOutcome = 'success';
    let delivered: Promise<void> | undefined;
    meter?.start();
    this.#request = request;
    this.id = request.id;
    this.degraded = request.degraded;
    this.setOutcome = (given) => {
      outcome = validate(OutcomeSchema, given, 'outcome');
    };
    this.release = () => {
      if (meter) semaphore.record(request, outcome, meter.latencyMs);
      semaphore.release(request);
      delivered ??= semaphore.flush();
      return delivered;
    };
    this[Symbol.asyncDispose] = this.release;
  }

  get signal(): AbortSignal {
    return controllerOf(this.#request).signal;
  }
}

/** What `gear.bulkhead` returns. */
class BulkheadHandle extends SubjectHandle implements Bulkhead {
  readonly for: Bulkhead['for'];

  constructor(semaphores: SemaphoreSet, policy: BulkheadPolicy) {
    super(semaphores, policy);
    this.for = (subject, options, ...rest: unknown[]) => {
      const { declared } = policy;
      // `subjects.map(bulkhead.for)` passes an index and the array, which are not options.
      const cap = options === undefined || Array.isArray(rest[0]) ? undefined : subjectCapOf(options, declared);
      return new SubjectHandle(semaphores, policy, checkSubject(subject), cap);
    };
  }
}

/** The bulkheads of one client. It passes news of Redis, messages and patches on to their semaphores. */
export class Bulkheads {
  readonly #runtime: Runtime;
  readonly #semaphores: SemaphoreSet;

  constructor(runtime: Runtime) {
    const { store, heartbeat } = runtime;
    this.#runtime = runtime;
    this.#semaphores = newSemaphoreSet(store);

    const refreshAll = (): void => {
      for (const semaphore of this.#all()) semaphore.refresh();
    };
    store?.on('up', refreshAll);
    store?.on('subscribed', refreshAll);
    store?.on('down', () => {
      this.#semaphores.downAt = performance.now();
      refreshAll();
    });
    runtime.messages.on('permits', ({ key, ids }) => this.#semaphores.byKey[key]?.wake(ids));
    runtime.registry.on('patched', (policy) => {
      for (const semaphore of this.#all()) if (semaphore.table.policy === policy) semaphore.refresh();
    });
    if (store)
      heartbeat?.addReporter(new BusyReporter({ runtime, store }, () => this.#all().map(({ table }) => table)));
  }

  declare(name: string, options: BulkheadOptions): Bulkhead {
    const policy = new SharedPolicy(this.#runtime, bulkheadKind, name, options);
    return this.#runtime.registry.declare(policy, () => new BulkheadHandle(this.#semaphores, policy));
  }

  /** Resolves once Redis has the releases so far, or has failed to answer. */
  async flush(): Promise<void> {
    await Promise.all(this.#all().map((semaphore) => semaphore.flush()));
  }

  /** Refuses the waiters and releases every permit. Later calls are decided as if Redis were down. */
  async close(): Promise<void> {
    const semaphores = this.#all();
    this.#semaphores.store = undefined;
    this.#semaphores.byKey = Object.create(null);
    await Promise.all(semaphores.map((semaphore) => semaphore.close()));
  }

  #all(): Semaphore[] {
    return Object.values(this.#semaphores.byKey);
  }
}
