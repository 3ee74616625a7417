// The state of one call as it passes inward from policy to policy: its signal, its deadline and who hears of it.
import { channel } from 'node:diagnostics_channel';
import { sharedByCopies } from './copies.js';
import { ConfigError } from './errors.js';
import type { ExecuteOptions, ExecutionContext } from './policy.js';
import { checkKnownFields, checkSignal, checkSubject } from './validate.js';

/** Building a signal is slow. A function here builds it only when someone asks for it. */
type SignalSource = AbortSignal | (() => AbortSignal) | undefined;

/** Called with work that may run on after its caller has been answered. */
type Tracker = (work: Promise<unknown>) => void;

interface ContextChanges {
  signal?: SignalSource;
  attempt?: number;
  deadline?: number;
  pipeline?: NamedPipeline;
  repeatable?: boolean;
  track?: Tracker;
  isAnswered?: () => boolean;
  onAnswer?: () => void;
  startBy?: number;
}

const OPTION_NAMES = ['signal', 'priority', 'tenant'];

/** Marks a context, in a way that another copy of the package recognises too. */
const CONTEXT = Symbol.for('switchgear.context');

/** Lets a nested call find the deadline even if it was given only the signal. */
const deadlines = sharedByCopies('deadlines', () => new WeakMap<AbortSignal, number>());

/** Gives `value` back if it is a context. */
export function contextOf(value: unknown): Context | undefined {
  return (value as Context | null | undefined)?.[CONTEXT];
}

/** What a guarded function is given. A policy hands it to the next one as the options of `execute`. */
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
    /** The nearest enclosing one. */
    readonly pipeline: NamedPipeline | undefined = undefined,
    /** False for work that must not run twice, such as a POST: `retry` then makes one attempt. */
    readonly repeatable = true,
    /** Lets an enclosing bulkhead hold its permit for work that a timeout has given up on. */
    readonly track: Tracker | undefined = undefined,
    /** True once the caller has a response whose body is still coming. It is then too late to retry or fall back. */
    readonly isAnswered: (() => boolean) | undefined = undefined,
    /** Tells an enclosing `hedge` that the caller now has this attempt's response. */
    readonly onAnswer: (() => void) | undefined = undefined,
    /** The call leaves a bulkhead's queue at this time, which is on the clock of `deadline`. */
    readonly startBy = Infinity,
  ) {
    this.#source = source;
  }

  /** Checks the arguments of `execute`, and gives the context that the call starts from. */
  static of(fn: unknown, options: ExecuteOptions | undefined): Context {
    if (typeof fn !== 'function') throw new ConfigError('fn', 'must be a function');
    return Context.from(options);
  }

  /** Checks a call's options, and gives the context that they describe. */
  static from(options: ExecuteOptions | undefined): Context {
    if (options === undefined) return new Context(undefined, 1, Infinity, 0, undefined);
    const given = contextOf(options);
    if (given !== undefined) return given;

    checkKnownFields(options, OPTION_NAMES);
    const { signal, priority = 0 } = options;
    checkSignal(signal);
    if (!Number.isFinite(priority)) throw new ConfigError('priority', 'must be a finite number');
    const tenant = options.tenant === undefined ? undefined : checkSubject(options.tenant, 'tenant');
    const deadline = (signal && deadlines.get(signal)) ?? Infinity;
    return new Context(signal, 1, deadline, priority, tenant);
  }

  get [CONTEXT](): Context {
    return this;
  }

  /** The signal for a policy to watch, or `undefined` when nothing can abort this call. */
  get abortSignal(): AbortSignal | undefined {
    if (typeof this.#source === 'function') this.#source = this.#source();
    return this.#source;
  }

  /** The signal for the application, which always gets one. */
  get signal(): AbortSignal {
    const signal = this.abortSignal;
    if (signal === undefined) {
      // Each call gets its own. A shared one would collect every listener that callers forget to remove.
      this.#idleSignal ??= new AbortController().signal;
      return this.#idleSignal;
    }
    if (this.deadline !== Infinity) deadlines.set(signal, this.deadline);
    return signal;
  }

  /** A getter and not a method, so that it still works after `({ remainingMs }) => ...`. */
  get remainingMs(): () => number {
    return () => Math.max(0, Math.floor(this.deadline - performance.now()));
  }

  /** The context for the next policy inward. A new signal must also abort when this one's does. */
  with(changes: ContextChanges): Context {
    return new Context(
      changes.signal ?? (typeof this.#source === 'function' ? () => this.signal : this.#source),
      changes.attempt ?? this.attempt,
      changes.deadline ?? this.deadline,
      this.priority,
      this.tenant,
      changes.pipeline ?? this.pipeline,
      changes.repeatable ?? this.repeatable,
      changes.track ?? this.track,
      changes.isAnswered ?? this.isAnswered,
      changes.onAnswer ?? this.onAnswer,
      changes.startBy ?? this.startBy,
    );
  }
}

/** Retries and fallbacks never handle a `ConfigError`, or any error once the caller has aborted or been answered. */
export function isRecoverable(error: unknown, context: Context): boolean {
  return !(error instanceof ConfigError || context.abortSignal?.aborted || context.isAnswered?.());
}

// Watching a signal

const abortWatchers = new WeakMap<EventTarget, Set<() => void>>();

function notifyWatchers(this: AbortSignal): void {
  for (const callback of abortWatchers.get(this) ?? []) callback();
  abortWatchers.delete(this);
}

function nothing(): void {}

/**
 * Calls `callback` when `signal` aborts, and returns the function that stops watching. Check first that it has not
 * aborted already. All watchers of a signal share one listener: Node warns of a leak at the eleventh listener, and a
 * shutdown signal may have thousands of calls on it.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal === undefined) return nothing;
  const callbacks = abortWatchers.get(signal) ?? new Set();
  if (callbacks.size === 0) {
    abortWatchers.set(signal, callbacks);
    signal.addEventListener('abort', notifyWatchers, { once: true });
  }
  callbacks.add(callback);
  return () => {
    if (callbacks.delete(callback) && callbacks.size === 0) signal.removeEventListener('abort', notifyWatchers);
  };
}

// Reporting retries, timeouts, fallbacks and sheds

export type Activity = 'retry' | 'timeout' | 'fallback' | 'shed';

/** A `gear.pipeline`, as the policies inside it see it. */
export interface NamedPipeline {
  readonly identity: { clientId: string; namespace: string; name: string };
  /** Counts and logs an activity. It never throws. */
  record(activity: Activity, cause: unknown): void;
}

/** On `switchgear:activity`: a call is being retried, has timed out, was answered by a fallback, or was shed. */
export interface ActivityMessage {
  activity: Activity;
  /** The error or `Response` behind it. */
  cause: unknown;
  /** For a retry, the attempt that is about to be made. */
  attempt: number;
  /** The wait before a retry. */
  delayMs: number | undefined;
  /** The nearest enclosing `gear.pipeline`. */
  pipeline: NamedPipeline['identity'] | undefined;
}

export const activities = channel('switchgear:activity');

/** Tells the enclosing named pipeline, if there is one, and the diagnostics channel. */
export function reportActivity(context: Context, activity: Activity, cause: unknown, delayMs?: number): void {
  const { pipeline, attempt } = context;
  pipeline?.record(activity, cause);
  if (!activities.hasSubscribers) return;
  const message: ActivityMessage = { activity, cause, attempt, delayMs, pipeline: pipeline?.identity };
  activities.publish(message);
}
