import { ConfigError } from './errors.js';
import type { ExecuteOptions, ExecutionContext, Observer } from './policy.js';
import { checkKnownFields, checkSignal } from './validate.js';

/** A function stands for a signal that is only built if someone asks, since building one is slow. */
type SignalSource = AbortSignal | (() => AbortSignal) | undefined;

/** Told of work that may run on after its caller has been answered. */
type Tracker = (work: Promise<unknown>) => void;

interface Changes {
  signal?: SignalSource;
  attempt?: number;
  deadline?: number;
  observer?: Observer;
  repeatable?: boolean;
  track?: Tracker;
}

/** Lets a budget cascade into a call that was handed only the signal. */
const deadlines = new WeakMap<AbortSignal, number>();

/** The state of one call, handed inward from policy to policy as `execute`'s options. */
export class Context implements ExecutionContext {
  #source: SignalSource;
  #idleSignal: AbortSignal | undefined;

  private constructor(
    source: SignalSource,
    readonly attempt: number,
    /** On the `performance.now()` clock. */
    readonly deadline: number,
    readonly priority: number,
    readonly observer: Observer | undefined,
    /** False for work that must not run twice, such as a POST: `retry` then makes one attempt. */
    readonly repeatable = true,
    /** Lets an enclosing bulkhead hold its permit for work that a timeout has given up on. */
    readonly track: Tracker | undefined = undefined,
  ) {
    this.#source = source;
  }

  /** Checks the arguments of `execute`, and gives the context the call starts from. */
  static of(fn: unknown, options: ExecuteOptions | undefined): Context {
    if (typeof fn !== 'function') throw new ConfigError('fn', 'must be a function');
    if (options instanceof Context) return options;
    if (options === undefined) return new Context(undefined, 1, Infinity, 0, undefined);
    checkKnownFields(options, ['signal', 'priority']);
    const { signal, priority = 0 } = options;
    checkSignal(signal);
    if (!Number.isFinite(priority)) throw new ConfigError('priority', 'must be a finite number');
    return new Context(signal, 1, (signal && deadlines.get(signal)) ?? Infinity, priority, undefined);
  }

  /** The signal to watch, or `undefined` when nothing can abort this call. */
  get abortSignal(): AbortSignal | undefined {
    if (typeof this.#source === 'function') this.#source = this.#source();
    return this.#source;
  }

  get signal(): AbortSignal {
    const signal = this.abortSignal;
    if (signal === undefined) {
      // One shared signal would collect every listener that callers forget to remove.
      this.#idleSignal ??= new AbortController().signal;
      return this.#idleSignal;
    }
    if (this.deadline !== Infinity) deadlines.set(signal, this.deadline);
    return signal;
  }

  get remainingMs(): () => number {
    return () => Math.max(0, Math.floor(this.deadline - performance.now()));
  }

  /** The context for the next policy inward. A new signal must also abort when this one's does. */
  with(changes: Changes): Context {
    return new Context(
      changes.signal ?? (typeof this.#source === 'function' ? () => this.signal : this.#source),
      changes.attempt ?? this.attempt,
      changes.deadline ?? this.deadline,
      this.priority,
      changes.observer ?? this.observer,
      changes.repeatable ?? this.repeatable,
      changes.track ?? this.track,
    );
  }
}
