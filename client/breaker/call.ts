// A call that a circuit has let through, from its start until its outcome is reported.

import { onAbort } from '../core/context.js';
import { isTimeout, reportPause } from '../core/failures.js';
import { isObservable, observableError } from '../core/policy.js';
import { delay } from '../core/timers.js';
import type { CallTrace } from '../fleet/channels.js';
import type { CircuitAdmission } from './answer.js';
import type { Circuit } from './circuit.js';
import { classify, describeFailure, requestedPauseMs } from './classify.js';
import type { BreakerPolicy } from './options.js';
import type { BreakerPermit, CallOutcome } from './types.js';

/** The most that a call waits for Redis, before and after its function together, in multiples of `timeoutMs`. */
const MAX_WAIT_TIMEOUTS = 4.5;
/** The least that a call waits for its report, however long it waited to start, in multiples of `timeoutMs`. */
const MIN_REPORT_TIMEOUTS = 0.5;

/** A promise, which never rejects, if there is a report to wait for. */
type Reporting = Promise<unknown> | undefined;

/** The time, if the trip rule counts slow calls. The application's fake timers move it. */
function slowCallClock({ settings, runtime }: BreakerPolicy): number | undefined {
  if (settings.rules.slowCallMs === undefined) return undefined;
  return runtime.clock?.() ?? globalThis.performance.now();
}

export class AdmittedCall {
  readonly #startedAt: number | undefined;
  #signal: AbortSignal | undefined;
  #stopWatching: (() => void) | undefined;
  /** Set if the call timed out, and has been reported for that. */
  #timeoutReport: Reporting;

  /** `circuit` looks the circuit up, since a subject's may be evicted while the call runs. */
  constructor(
    private readonly policy: BreakerPolicy,
    private readonly circuit: () => Circuit,
    readonly admission: CircuitAdmission,
    private readonly trace: CallTrace | undefined,
    /** How long the call waited for Redis before it started. */
    private readonly waitedMs = 0,
  ) {
    this.#startedAt = slowCallClock(policy);
  }

  /** Takes what the function returned, and gives it back once the caller may have it. */
  readonly returned = <T>(value: T): T | Promise<T> => {
    if (isObservable(value)) return this.threw(observableError());
    const reporting = this.#end(false, value);
    return reporting ? this.#waitFor(reporting).then(() => value) : value;
  };

  /** Takes what the function threw, and throws it again once the caller may have it. */
  readonly threw = (error: unknown): Promise<never> => {
    const reporting = this.#end(true, error);
    if (reporting === undefined) throw error;
    return this.#waitFor(reporting).then(() => Promise.reject(error));
  };

  /** Reports a timeout as soon as it fires, since the function may never settle. */
  watch(signal: AbortSignal): void {
    this.#signal = signal;
    this.#stopWatching = onAbort(signal, () => {
      const { reason } = signal;
      if (!isTimeout(reason)) return;
      // The caller is answered without waiting for this report, so its next call waits instead.
      this.circuit().cached.invalidate();
      this.#timeoutReport = Promise.resolve(this.#report(classify(this.policy, true, reason), reason));
    });
  }

  /** For `acquire`, whose caller reports the outcome itself. */
  toPermit(): BreakerPermit {
    let hasEnded = false;
    const end = async (outcome: CallOutcome, error?: unknown): Promise<void> => {
      if (hasEnded) return;
      hasEnded = true;
      await this.#report(outcome, error);
    };
    return {
      probe: this.admission.probe !== undefined,
      degraded: this.admission.degraded,
      success: () => end('success'),
      failure: (error) => end('failure', error),
      ignore: () => end('ignore'),
    };
  }

  #end(threw: boolean, result: unknown): Reporting {
    this.#stopWatching?.();
    if (this.#timeoutReport) return this.#timeoutReport;
    return this.#report(this.#signal?.aborted ? 'ignore' : classify(this.policy, threw, result), result);
  }

  /** Never throws: the call has run, and its caller is owed its own result. */
  #report(outcome: CallOutcome, result: unknown): Reporting {
    const { policy } = this;
    this.trace?.ended(outcome);
    if (outcome === 'success') policy.count('successes');
    else policy.count(outcome === 'failure' ? 'failures' : 'ignored');
    try {
      return this.#tellCircuit(outcome, result);
    } catch (err) {
      policy.runtime.events.logForCall('error', { err, name: policy.name }, 'A breaker could not record an outcome');
      return undefined;
    }
  }

  #tellCircuit(outcome: CallOutcome, result: unknown): Reporting {
    const { policy } = this;
    const { generation, probe } = this.admission;
    const circuit = this.circuit();
    if (circuit.subject !== undefined) policy.count('subjectCalls');
    if (outcome === 'ignore') return probe === undefined ? undefined : circuit.releaseProbe(probe);
    const slow = this.#wasSlow();
    if (slow) policy.count('slow');
    if (generation === undefined) return undefined;
    const failed = outcome === 'failure';
    const error = failed ? describeFailure(result) : undefined;
    const retryAfterMs = failed ? requestedPauseMs(policy, result) : undefined;
    if (retryAfterMs && !policy.settings.shadow) reportPause(result, retryAfterMs);
    return circuit.report({ generation, count: 1, failed, slow, probe, error, retryAfterMs });
  }

  #wasSlow(): boolean {
    if (this.#startedAt === undefined) return false;
    const { slowCallMs = Infinity } = this.policy.settings.rules;
    return (slowCallClock(this.policy) ?? 0) - this.#startedAt >= slowCallMs;
  }

  /** A call that has already waited long to start does not wait as long again. Its report is still sent. */
  #waitFor(reporting: Promise<unknown>): Promise<unknown> {
    const { timeoutMs } = this.policy.runtime;
    const minWaitMs = MIN_REPORT_TIMEOUTS * timeoutMs;
    if (this.waitedMs < minWaitMs) return reporting;
    const leftMs = Math.max(minWaitMs, MAX_WAIT_TIMEOUTS * timeoutMs - this.waitedMs);
    return Promise.race([reporting, delay(leftMs, { ref: false })]);
  }
}
