import { channel } from 'node:diagnostics_channel';
import { sharedByCopies } from './copies.js';
import { ConfigError } from './errors.js';
import type { Activity, ExecuteOptions, ExecutionContext, Observer } from './policy.js';
import { checkKnownFields, checkSignal, checkSubject } from './validate.js';

/** A function stands for a signal that is only built if someone asks, since building one is slow. */
type SignalSource = AbortSignal | (() => AbortSignal) | undefined;

/** Called with work that may run on after its caller has been answered. */
type Tracker = (work: Promise<unknown>) => void;

interface Changes {
  signal?: SignalSource;
  attempt?: number;
  deadline?: number;
  observer?: Observer;
  repeatable?: boolean;
  track?: Tracker;
  isAnswered?: () => boolean;
}

/** Lets a nested call find the deadline even if it was given only the signal. */
const deadlines = sharedByCopies('deadlines', () => new WeakMap<AbortSignal, number>());

const CONTEXT = Symbol.for('switchgear.context');

/** The context that a value is or wraps, whichever copy of the package made it. */
export function contextOf(value: unknown): Context | undefined {
  return (value as Context | null | undefined)?.[CONTEXT];
}

const OPTION_NAMES = ['signal', 'priority', 'tenant'];

const GETTERS: readonly (string | symbol)[] = ['signal', 'remainingMs'];

/**
 * Shows a context's getters as its own fields, so that `{ ...context }` keeps them. Defining them on each context would
 * cost about as much as a whole call to a closed breaker.
 */
const spreadable: ProxyHandler<Context> = {
  get: (context, field) => Reflect.get(context, field),
  ownKeys: (context) => [...new Set([...GETTERS, ...Reflect.ownKeys(context)])],
  getOwnPropertyDescriptor: (context, field) =>
    GETTERS.includes(field)
      ? { get: () => Reflect.get(context, field), enumerable: true, configurable: true }
      : Reflect.getOwnPropertyDescriptor(context, field),
};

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
    readonly tenant: string | undefined,
    readonly observer: Observer | undefined,
    /** False for work that must not run twice, such as a POST: `retry` then makes one attempt. */
    readonly repeatable = true,
    /** Lets an enclosing bulkhead hold its permit for work that a timeout has given up on. */
    readonly track: Tracker | undefined = undefined,
    /** True once the caller has a response whose body is still coming. Nothing may then take its place. */
    readonly isAnswered: (() => boolean) | undefined = undefined,
  ) {
    this.#source = source;
  }

  /** Checks the arguments of `execute`, and gives the context the call starts from. */
  static of(fn: unknown, options: ExecuteOptions | undefined): Context {
    if (typeof fn !== 'function') throw new ConfigError('fn', 'must be a function');
    return Context.from(options);
  }

  /** Checks a call's options, and gives the context that they describe. */
  static from(options: ExecuteOptions | undefined): Context {
    if (options === undefined) return new Context(undefined, 1, Infinity, 0, undefined, undefined);
    const given = contextOf(options);
    if (given !== undefined) return given;
    checkKnownFields(options, OPTION_NAMES);
    const { signal, priority = 0 } = options;
    checkSignal(signal);
    if (!Number.isFinite(priority)) throw new ConfigError('priority', 'must be a finite number');
    const tenant = options.tenant === undefined ? undefined : checkSubject(options.tenant, 'tenant');
    return new Context(signal, 1, (signal && deadlines.get(signal)) ?? Infinity, priority, tenant, undefined);
  }

  /** The form in which the application's code is given this context. */
  get wrapped(): ExecutionContext {
    return new Proxy(this, spreadable);
  }

  /** The context itself, when the application hands the wrapped form back. */
  get [CONTEXT](): Context {
    return this;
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
      this.tenant,
      changes.observer ?? this.observer,
      changes.repeatable ?? this.repeatable,
      changes.track ?? this.track,
      changes.isAnswered ?? this.isAnswered,
    );
  }
}

const watchers = new WeakMap<EventTarget, Set<() => void>>();

function notify(this: AbortSignal): void {
  for (const callback of watchers.get(this) ?? []) callback();
  watchers.delete(this);
}

function nothing(): void {}

/**
 * Calls back when a signal that has not yet aborted does, until the returned function is called. All watchers of a
 * signal share one listener: Node warns of a leak at the eleventh, and a shutdown signal has thousands of calls on it.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal === undefined) return nothing;
  const callbacks = watchers.get(signal) ?? new Set();
  if (callbacks.size === 0) {
    watchers.set(signal, callbacks);
    signal.addEventListener('abort', notify, { once: true });
  }
  callbacks.add(callback);
  return () => {
    if (callbacks.delete(callback) && callbacks.size === 0) signal.removeEventListener('abort', notify);
  };
}

/** On `switchgear:activity`: a call is being retried, has timed out, was answered by a fallback, or was shed. */
export interface ActivityMessage {
  activity: 'retry' | 'timeout' | 'fallback' | 'shed';
  /** The error or `Response` behind it. */
  cause: unknown;
  /** For a retry, the attempt that is about to be made. */
  attempt: number;
  /** The wait before a retry. */
  delayMs: number | undefined;
  /** The nearest enclosing `gear.pipeline`. */
  pipeline: { clientId: string; namespace: string; name: string } | undefined;
}

export const activities = channel('switchgear:activity');

const ACTIVITY_NAMES = { retries: 'retry', timeouts: 'timeout', fallbacks: 'fallback', sheds: 'shed' } as const;

/** Tells the enclosing named pipeline, if there is one, and the channel. */
export function reportActivity(context: Context, activity: Activity, cause: unknown, delayMs?: number): void {
  const { observer, attempt } = context;
  observer?.(activity, cause);
  if (!activities.hasSubscribers) return;
  const pipeline = observer?.pipeline;
  const message: ActivityMessage = { activity: ACTIVITY_NAMES[activity], cause, attempt, delayMs, pipeline };
  activities.publish(message);
}
