import { onAbort } from '../core/abort.js';
import { Context } from '../core/context.js';
import { OverloadedError } from '../core/errors.js';
import type { ExecuteOptions, Guarded } from '../core/policy.js';
import { checkKnownFields, checkSignal } from '../core/validate.js';
import type { Circuit } from './circuit.js';
import type { Circuits } from './circuits.js';
import { describeFailure, isTimeout } from './classify.js';
import { judge, refuse } from './judge.js';
import type { BreakerRegistration } from './twin.js';
import type { BreakerCircuit, BreakerPermit, BreakerStatus, CallOutcome } from './types.js';
import { denial, type Ticket, type Verdict } from './verdict.js';

const COUNTER = { success: 'successes', failure: 'failures', ignore: 'ignored' } as const;

/** A promise, which never rejects, if there is a report to wait for. */
type Reported = Promise<unknown> | undefined;

/** The public face of one circuit. A subject's circuit may be evicted at any time, so it is looked up at each use. */
export class Handle implements BreakerCircuit {
  readonly name: string;
  readonly #subject: string | undefined;
  readonly #key: string;
  readonly #own: Circuit | undefined;

  constructor(
    protected readonly circuits: Circuits,
    protected readonly registration: BreakerRegistration,
    subject: string | undefined,
  ) {
    this.name = registration.name;
    this.#subject = subject;
    this.#key = circuits.runtime.keys.of('breaker', this.name, subject);
    this.#own = subject === undefined ? this.#circuit() : undefined;
  }

  async execute<T>(fn: Guarded<T>, options?: ExecuteOptions): Promise<T> {
    const context = Context.of(fn, options);
    const signal = context.abortSignal;
    signal?.throwIfAborted();
    const ticket = this.#admit(this.#circuit().peek() ?? (await this.#wait(signal)), signal);
    const startedAt = this.#startTime();
    const unwatch = signal && this.#watch(signal, ticket, startedAt);
    let threw = false;
    let result: unknown;
    try {
      result = await fn(context);
    } catch (error) {
      threw = true;
      result = error;
    }
    const reported =
      unwatch?.() ?? this.#report(ticket, startedAt, signal?.aborted ? 'ignore' : this.#judge(threw, result), result);
    if (reported) await reported;
    if (threw) throw result;
    return result as T;
  }

  async acquire(options: { signal?: AbortSignal | undefined } = {}): Promise<BreakerPermit> {
    if (!(options instanceof Context)) checkKnownFields(options, ['signal']);
    const { signal } = options;
    checkSignal(signal);
    signal?.throwIfAborted();
    const ticket = this.#admit(this.#circuit().peek() ?? (await this.#wait(signal)), signal);
    const startedAt = this.#startTime();
    let ended = false;
    const end = async (outcome: CallOutcome, error?: unknown): Promise<void> => {
      if (ended) return;
      ended = true;
      await this.#report(ticket, startedAt, outcome, error);
    };
    return {
      probe: ticket.probe !== undefined,
      degraded: ticket.degraded,
      success: () => end('success'),
      failure: (error) => end('failure', error),
      ignore: () => end('ignore'),
    };
  }

  async status(): Promise<BreakerStatus> {
    await this.circuits.runtime.admit(this.name);
    return this.#circuit().status();
  }

  #circuit(): Circuit {
    return this.#own ?? this.circuits.get(this.registration, this.#subject, this.#key);
  }

  #ask(): Verdict | Promise<Verdict> {
    try {
      return this.circuits.runtime.admit(this.name)?.then(() => this.#circuit().ask()) ?? this.#circuit().ask();
    } catch (error) {
      if (error instanceof OverloadedError) return denial('overloaded');
      throw error;
    }
  }

  /** A caller who gives up is answered at once, and a probe granted to it later is given back. */
  #wait(signal: AbortSignal | undefined): Verdict | Promise<Verdict> {
    const asked = this.#ask();
    if (signal === undefined || !(asked instanceof Promise)) return asked;
    return new Promise<Verdict>((resolve, reject) => {
      const unwatch = onAbort(signal, () => {
        reject(signal.reason);
        asked.then(
          (verdict) => this.#giveBack(verdict),
          () => {},
        );
      });
      void asked.then(resolve, reject).then(unwatch);
    });
  }

  #giveBack(verdict: Verdict): Reported {
    return verdict.admitted && verdict.probe !== undefined ? this.#circuit().release(verdict.probe) : undefined;
  }

  #admit(verdict: Verdict, signal: AbortSignal | undefined): Ticket {
    const { events } = this.circuits.runtime;
    const ticket = verdict.admitted ? verdict : refuse(events, this.registration, this.#subject, verdict);
    if (!signal?.aborted) return ticket;
    this.#giveBack(ticket);
    throw signal.reason;
  }

  /** Reports a timeout when it fires, since the function may never settle. Unwatching gives that report, if made. */
  #watch(signal: AbortSignal, ticket: Ticket, startedAt: number | undefined): () => Reported {
    let reported: Reported;
    const unwatch = onAbort(signal, () => {
      if (!isTimeout(signal.reason)) return;
      // The caller is answered without waiting for this report, so its next call waits instead.
      this.#circuit().local.cache.invalidate();
      reported = Promise.resolve(this.#report(ticket, startedAt, this.#judge(true, signal.reason), signal.reason));
    });
    return () => {
      unwatch();
      return reported;
    };
  }

  #judge(threw: boolean, result: unknown): CallOutcome {
    return judge(this.circuits.runtime.events, this.registration, threw, result);
  }

  #startTime(): number | undefined {
    if (this.registration.settings.rules.slowCallMs === undefined) return undefined;
    return this.circuits.runtime.clock?.() ?? performance.now();
  }

  #report(ticket: Ticket, startedAt: number | undefined, outcome: CallOutcome, result: unknown): Reported {
    const { counts, settings } = this.registration;
    const { generation, probe } = ticket;
    counts[COUNTER[outcome]]++;
    if (this.#subject !== undefined) counts.subjectCalls++;
    try {
      if (outcome === 'ignore') return this.#giveBack(ticket);
      const slow =
        startedAt !== undefined && (this.#startTime() ?? 0) - startedAt >= (settings.rules.slowCallMs ?? Infinity);
      if (slow) counts.slow++;
      if (generation === undefined) return undefined;
      const failed = outcome === 'failure';
      const error = failed ? describeFailure(result) : undefined;
      return this.#circuit().report({ generation, count: 1, failed, slow, probe, error });
    } catch (err) {
      // The call has run, and its caller is owed its own result.
      this.circuits.runtime.events.log('error', { err, name: this.name }, 'A breaker could not record an outcome');
      return undefined;
    }
  }
}
