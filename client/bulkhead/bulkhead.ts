import { Context, onAbort } from '../core/context.js';
import { OverloadedError } from '../core/errors.js';
import type { ExecuteOptions, Guarded } from '../core/policy.js';
import { checkResult } from '../core/policy.js';
import { yieldIfDue } from '../core/timers.js';
import { checkSubject } from '../core/validate.js';
import { traceCall } from '../fleet/channels.js';
import { loadOutcomeOf } from './adaptive/overload.js';
import type { BulkheadPolicy } from './options.js';
import { Permit, type Stopwatch } from './permit.js';
import { controllerOf, type PermitRequest } from './permit-request.js';
import type { Semaphore } from './semaphore.js';
import { type SubjectCap, subjectCapOf } from './subject-cap.js';
import type { AcquireOptions, Bulkhead, BulkheadPermit, BulkheadStatus, SubjectBulkhead } from './types.js';

interface Semaphores {
  readonly pending: number;
  semaphoreOf(policy: BulkheadPolicy, subject: string | undefined, key: string): Semaphore;
}

/** Runs calls through one semaphore. That exists only while it has calls, so it is looked up at each use. */
class SemaphoreHandle implements SubjectBulkhead {
  readonly name: string;
  readonly #semaphores: Semaphores;
  readonly #policy: BulkheadPolicy;
  readonly #subject: string | undefined;
  readonly #key: string;
  readonly #cap: SubjectCap | undefined;

  constructor(semaphores: Semaphores, policy: BulkheadPolicy, subject?: string, cap?: SubjectCap) {
    this.name = policy.name;
    this.#semaphores = semaphores;
    this.#policy = policy;
    this.#subject = subject;
    this.#key = policy.keyOf(subject);
    this.#cap = cap;
  }

  async acquire(options?: AcquireOptions): Promise<BulkheadPermit> {
    const context = Context.from(options);
    const signal = context.abortSignal;
    const semaphore = this.#semaphoreFor(signal);
    if (semaphore === undefined) return this.#refuseAsOverloaded();
    const request = await semaphore.acquire(signal, context, this.#cap);
    const turn = yieldIfFromMemory(request);
    if (turn) await turn;
    semaphore.resume(request);
    return new Permit(semaphore, request, this.#stopwatch());
  }

  async execute<T>(fn: Guarded<T>, options?: ExecuteOptions): Promise<T> {
    const context = Context.of(fn, options);
    const signal = context.abortSignal;
    const semaphore = this.#semaphoreFor(signal);
    if (semaphore === undefined) return this.#refuseAsOverloaded();
    const sinceArrival = signal && this.#stopwatch();
    const request = await semaphore.acquire(signal, context, this.#cap);
    const turn = yieldIfFromMemory(request);
    if (turn) await turn;
    semaphore.resume(request);

    // The release is not awaited: a slow Redis would delay the caller's answer, and an outer timeout replace it.
    let running = 1;
    const finished = (): void => void (--running === 0 && semaphore.release(request));
    const track = (work: Promise<unknown>): void => {
      running++;
      work.then(finished, finished);
      context.track?.(work);
    };
    let stopwatch: Stopwatch | undefined;
    try {
      signal?.throwIfAborted();
      request.controller?.signal.throwIfAborted();
      stopwatch = this.#stopwatch();
      const value = checkResult(await fn(context.with({ signal: () => signalOf(request, signal), track })));
      if (stopwatch && !ranOutInQueue(signal, sinceArrival, stopwatch)) {
        semaphore.record(request, loadOutcomeOf(this.#policy, signal, false, value), stopwatch(), value);
      }
      return value;
    } catch (error) {
      if (stopwatch && !ranOutInQueue(signal, sinceArrival, stopwatch)) {
        semaphore.record(request, loadOutcomeOf(this.#policy, signal, true, error), 0, error);
      }
      throw error;
    } finally {
      finished();
    }
  }

  async status(): Promise<BulkheadStatus> {
    const starting = this.#policy.runtime.beginCall(this.name);
    if (starting) await starting;
    return this.#semaphores.semaphoreOf(this.#policy, this.#subject, this.#key).status(this.#cap);
  }

  /** Only an adaptive cap needs latencies. */
  #stopwatch(): Stopwatch | undefined {
    if (!this.#policy.settings.adaptive) return undefined;
    const { clock = () => globalThis.performance.now() } = this.#policy.runtime;
    const startedAt = clock();
    return () => clock() - startedAt;
  }

  /** Gives nothing if too many calls are pending. A semaphore made for a refused call would have no call to end it. */
  #semaphoreFor(signal: AbortSignal | undefined): Semaphore | undefined {
    signal?.throwIfAborted();
    const { runtime, settings } = this.#policy;
    if (!settings.shadow && runtime.isOverloaded(this.#semaphores.pending)) return undefined;
    return this.#semaphores.semaphoreOf(this.#policy, this.#subject, this.#key);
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
  return request.known ? undefined : yieldIfDue();
}

/** A call that was cut short after spending most of its time in the queue says nothing about the dependency. */
function ranOutInQueue(
  signal: AbortSignal | undefined,
  sinceArrival: Stopwatch | undefined,
  sinceStart: Stopwatch,
): boolean {
  return signal?.aborted === true && sinceArrival !== undefined && sinceArrival() > 2 * sinceStart();
}

/** The permit's signal, made to abort with `outer` too for as long as the permit is not released. */
function signalOf(request: PermitRequest, outer: AbortSignal | undefined): AbortSignal {
  const controller = controllerOf(request);
  if (outer?.aborted) controller.abort(outer.reason);
  else if (outer && !request.released) request.unwatch = onAbort(outer, () => controller.abort(outer.reason));
  return controller.signal;
}

/** What `gear.bulkhead` returns. */
export class BulkheadHandle extends SemaphoreHandle implements Bulkhead {
  readonly for: Bulkhead['for'];

  constructor(semaphores: Semaphores, policy: BulkheadPolicy) {
    super(semaphores, policy);
    const declared: number = JSON.parse(policy.declaration).maxConcurrent;
    this.for = (subject, options, ...rest: unknown[]) => {
      // `subjects.map(bulkhead.for)` passes an index and the array, which are not options.
      const cap = options === undefined || Array.isArray(rest[0]) ? undefined : subjectCapOf(options, declared);
      return new SemaphoreHandle(semaphores, policy, checkSubject(subject), cap);
    };
  }
}
