import { Context, contextOf, onAbort } from '../core/context.js';
import { isTimeout, reportPause } from '../core/failures.js';
import type { ExecuteOptions, Guarded } from '../core/policy.js';
import { isObservable, observableError } from '../core/policy.js';
import { delay, performance, yieldIfDue } from '../core/timers.js';
import { checkKnownFields, checkSignal, checkSubject } from '../core/validate.js';
import { type CallTrace, traceCall } from '../fleet/channels.js';
import { denial } from '../fleet/shared-policy.js';
import { type Admission, type Answer, admission, isAdmission } from './admission.js';
import type { AllSubjects } from './all-subjects.js';
import type { Circuit } from './circuit.js';
import { classify, describeFailure, requestedPauseMs } from './classify.js';
import type { BreakerPolicy } from './options.js';
import type { Breaker, BreakerCircuit, BreakerPermit, BreakerStatus, CallOutcome } from './types.js';

const COUNTER_OF = { success: 'successes', failure: 'failures', ignore: 'ignored' } as const;
/** In timeouts: the most that a call waits for Redis before and after its function, and the least for its report. */
const [MAX_WAIT, MIN_REPORT_WAIT] = [4.5, 0.5];

/** A promise, which never rejects, if there is a report to wait for. */
type Reported = Promise<unknown> | undefined;

interface Circuits {
  circuitOf(policy: BreakerPolicy, subject: string | undefined, key: string): Circuit;
}

function passOn<T>(result: unknown, threw: boolean): T {
  if (threw) throw result;
  return result as T;
}

/** Runs calls through one circuit. A subject's circuit may be evicted at any time, so it is looked up at each use. */
class CircuitHandle implements BreakerCircuit {
  readonly name: string;
  readonly #subject: string | undefined;
  readonly #key: string;
  readonly #own: Circuit | undefined;

  constructor(
    protected readonly circuits: Circuits,
    protected readonly policy: BreakerPolicy,
    subject: string | undefined,
    private readonly allSubjects?: AllSubjects,
  ) {
    this.name = policy.name;
    this.#subject = subject;
    this.#key = policy.keyOf(subject);
    this.#own = subject === undefined ? this.#circuit() : undefined;
  }

  execute<T>(fn: Guarded<T>, options?: ExecuteOptions): Promise<T> {
    const localNow = performance.now();
    const turnEnded = yieldIfDue(localNow);
    const result = this.#start(fn, options, localNow);
    // The result waits and the call does not, so a call that does real work loses no time.
    return turnEnded ? result.finally(() => turnEnded) : result;
  }

  #start<T>(fn: Guarded<T>, options: ExecuteOptions | undefined, localNow: number): Promise<T> {
    try {
      const context = Context.of(fn, options);
      context.abortSignal?.throwIfAborted();
      const trace = traceCall(this.policy, this.#subject);
      const answer = this.#circuit().answerAtOnce(localNow);
      return answer ? this.#run(fn, context, answer, trace, 0) : this.#askAndRun(fn, context, trace);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async acquire(options: { signal?: AbortSignal | undefined } = {}): Promise<BreakerPermit> {
    if (contextOf(options) === undefined) checkKnownFields(options, ['signal']);
    const { signal } = options;
    checkSignal(signal);
    const turnEnded = yieldIfDue();
    if (turnEnded) await turnEnded;
    signal?.throwIfAborted();
    const trace = traceCall(this.policy, this.#subject);
    const admitted = this.#admit(this.#circuit().answerAtOnce() ?? (await this.#ask(signal, trace)), signal, trace);
    const startedAt = this.#slowCallClock();
    let ended = false;
    const end = async (outcome: CallOutcome, error?: unknown): Promise<void> => {
      if (ended) return;
      ended = true;
      await this.#report(admitted, startedAt, outcome, error);
    };
    return {
      probe: admitted.probe !== undefined,
      degraded: admitted.degraded,
      success: () => end('success'),
      failure: (error) => end('failure', error),
      ignore: () => end('ignore'),
    };
  }

  async status(): Promise<BreakerStatus> {
    await Promise.all([this.policy.runtime.beginCall(this.name), yieldIfDue()]);
    return this.#circuit().status();
  }

  #circuit(): Circuit {
    return this.#own ?? this.circuits.circuitOf(this.policy, this.#subject, this.#key);
  }

  async #askAndRun<T>(fn: Guarded<T>, context: Context, trace: CallTrace | undefined): Promise<T> {
    const askedAt = performance.now();
    const answer = await this.#ask(context.abortSignal, trace);
    return this.#run(fn, context, answer, trace, performance.now() - askedAt);
  }

  /** Not an async function, whose saved frame would be the largest cost of a call to a closed circuit. */
  #run<T>(
    fn: Guarded<T>,
    context: Context,
    answer: Answer,
    trace: CallTrace | undefined,
    waitedMs: number,
  ): Promise<T> {
    const signal = context.abortSignal;
    const admitted = this.#admit(answer, signal, trace);
    const startedAt = this.#slowCallClock();
    const unwatch = signal && this.#reportTimeout(signal, admitted, startedAt);
    const end = (result: unknown, threw = false): T | Promise<T> => {
      if (!threw && isObservable(result)) return end(observableError(), true);
      const reported =
        unwatch?.() ??
        this.#report(admitted, startedAt, signal?.aborted ? 'ignore' : classify(this.policy, threw, result), result);
      return reported ? this.#passOnAfter(reported, waitedMs, result, threw) : passOn(result, threw);
    };
    try {
      return Promise.resolve(fn(context)).then(end, (error) => end(error, true));
    } catch (error) {
      return Promise.resolve(end(error, true));
    }
  }

  async #passOnAfter<T>(reported: Promise<unknown>, waitedMs: number, result: unknown, threw: boolean): Promise<T> {
    await this.#withinBound(reported, waitedMs);
    return passOn(result, threw);
  }

  /** A caller who gives up is answered at once, and a probe granted to it later is given back. */
  #ask(signal: AbortSignal | undefined, trace: CallTrace | undefined): Answer | Promise<Answer> {
    const { runtime } = this.policy;
    if (runtime.isOverloaded()) return this.#circuit().local.tripped() ?? denial('OVERLOADED');
    const asked = runtime.beginCall(this.name)?.then(() => this.#circuit().ask()) ?? this.#circuit().ask();
    if (signal === undefined || !(asked instanceof Promise)) return trace?.watch(asked) ?? asked;
    const answered = new Promise<Answer>((resolve, reject) => {
      const unwatch = onAbort(signal, () => {
        reject(signal.reason);
        asked.then(
          (answer) => this.#giveBack(answer),
          () => {},
        );
      });
      void asked.then(resolve, reject).then(unwatch);
    });
    return trace?.watch(answered) ?? answered;
  }

  #giveBack(answer: Answer): Reported {
    return isAdmission(answer) && answer.probe !== undefined ? this.#circuit().releaseProbe(answer.probe) : undefined;
  }

  /** Throws unless the call may start. */
  #admit(own: Answer, signal: AbortSignal | undefined, trace: CallTrace | undefined): Admission {
    const hold = this.allSubjects?.hold;
    const answer = hold ? this.#circuit().answerUnder(hold, own) : own;
    trace?.decided(answer.degraded, isAdmission(answer) ? undefined : answer);
    if (isAdmission(answer)) this.policy.admit();
    else if (!this.policy.refuse(this.#subject, answer)) throw this.policy.errorFor(answer);
    if (signal?.aborted) {
      this.#giveBack(answer);
      throw signal.reason;
    }
    // The circuit does not hear how a shadow call ends, as if it had not run.
    const admitted = isAdmission(answer)
      ? answer
      : admission(undefined, undefined, answer.code === 'STORE_UNAVAILABLE');
    return trace ? { ...admitted, trace } : admitted;
  }

  /** Reports a timeout when it fires, since the function may never settle. Unwatching gives that report, if made. */
  #reportTimeout(signal: AbortSignal, admitted: Admission, startedAt: number | undefined): () => Reported {
    let reported: Reported;
    const unwatch = onAbort(signal, () => {
      const { reason } = signal;
      if (!isTimeout(reason)) return;
      // The caller is answered without waiting for this report, so its next call waits instead.
      this.#circuit().local.cache.invalidate();
      reported = Promise.resolve(this.#report(admitted, startedAt, classify(this.policy, true, reason), reason));
    });
    return () => {
      unwatch();
      return reported;
    };
  }

  /** A call that has already waited long to start does not wait as long again for its report, which still goes. */
  #withinBound(reported: Promise<unknown>, waitedMs: number): Promise<unknown> {
    const { timeoutMs } = this.policy.runtime;
    if (waitedMs < MIN_REPORT_WAIT * timeoutMs) return reported;
    const leftMs = Math.max(MIN_REPORT_WAIT * timeoutMs, MAX_WAIT * timeoutMs - waitedMs);
    return Promise.race([reported, delay(leftMs, { ref: false })]);
  }

  /** The time, if the trip rule counts slow calls. The application's fake timers move it. */
  #slowCallClock(): number | undefined {
    if (this.policy.settings.rules.slowCallMs === undefined) return undefined;
    return this.policy.runtime.clock?.() ?? globalThis.performance.now();
  }

  #report(admitted: Admission, startedAt: number | undefined, outcome: CallOutcome, result: unknown): Reported {
    const { policy } = this;
    const { generation, probe } = admitted;
    admitted.trace?.ended(outcome);
    policy.count(COUNTER_OF[outcome]);
    if (this.#subject !== undefined) policy.count('subjectCalls');
    try {
      if (outcome === 'ignore') return this.#giveBack(admitted);
      const { slowCallMs = Infinity } = policy.settings.rules;
      const slow = startedAt !== undefined && (this.#slowCallClock() ?? 0) - startedAt >= slowCallMs;
      if (slow) policy.count('slow');
      if (generation === undefined) return undefined;
      const failed = outcome === 'failure';
      const error = failed ? describeFailure(result) : undefined;
      const retryAfterMs = failed ? requestedPauseMs(policy, result) : undefined;
      if (retryAfterMs && !policy.settings.shadow) reportPause(result, retryAfterMs);
      return this.#circuit().report({ generation, count: 1, failed, slow, probe, error, retryAfterMs });
    } catch (err) {
      // The call has run, and its caller is owed its own result.
      policy.runtime.events.logForCall('error', { err, name: this.name }, 'A breaker could not record an outcome');
      return undefined;
    }
  }
}

/** What `gear.breaker` returns. */
export class BreakerHandle extends CircuitHandle implements Breaker {
  readonly #allSubjects: AllSubjects | undefined;

  constructor(circuits: Circuits, policy: BreakerPolicy, allSubjects: AllSubjects | undefined) {
    super(circuits, policy, undefined);
    this.#allSubjects = allSubjects;
  }

  for(subject: string | number | bigint): BreakerCircuit {
    return new CircuitHandle(this.circuits, this.policy, checkSubject(subject), this.#allSubjects);
  }
}
