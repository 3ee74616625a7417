// A client's events and log lines: their types, and how they reach the application.
import { ConfigError } from './errors.js';
import { detached, performance } from './timers.js';

/** The three kinds of policy that live in Redis. */
export type PolicyKind = 'breaker' | 'limiter' | 'bulkhead';

/** The state of a circuit. */
export type BreakerState = 'closed' | 'open' | 'half-open';

/** A circuit changed state. Every replica that declares the breaker hears each transition once. */
export interface StateChangeEvent {
  name: string;
  subject: string | undefined;
  from: BreakerState;
  to: BreakerState;
  /** Why it changed, such as `'consecutive-failures'` or `'reset'`. */
  cause: string;
  /** The change was made by this replica alone, while Redis was down. */
  degraded: boolean;
}

/** A policy in this process refused a call, or let it through only because of `shadow`. */
export interface RefusedEvent {
  kind: PolicyKind;
  name: string;
  subject: string | undefined;
  /** The `code` of the matching error. */
  code: string;
  retryAfterMs: number | null;
  shadow: boolean;
}

/** A subject's usage reached a rule's `warnAt`. One replica of the fleet emits it, once in a window. */
export interface ThresholdEvent {
  name: string;
  subject: string;
  /** Only for a `perMember` rule. */
  member?: string;
  rule: string;
  used: number;
  /** The limit that holds for this subject. */
  limit: number;
}

/** Something needs an operator's attention, though calls are still being answered. */
export interface WarningEvent {
  code: string;
  message: string;
}

/** The events of a client, by name. */
export interface SwitchgearEvents {
  stateChange: StateChangeEvent;
  refused: RefusedEvent;
  threshold: ThresholdEvent;
  /** Redis is down. Emitted once for each outage. */
  degraded: { reason: string };
  /** Redis takes writes again. */
  recovered: { downMs: number };
  warning: WarningEvent;
}

/** The part of pino's interface that Switchgear logs through. */
export interface Logger {
  debug(fields: object, message: string): void;
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

type Listener<Name extends keyof SwitchgearEvents> = (event: SwitchgearEvents[Name]) => unknown;

const WARNING_INTERVAL_MS = 60_000;
const MAX_REMEMBERED_WARNINGS = 1000;

/** Runs the application's code, and hands what it throws or rejects with to `failed`. */
export function contain(run: () => unknown, failed: (error: unknown) => void): void {
  try {
    (run() as Partial<PromiseLike<unknown>> | undefined)?.then?.(undefined, failed);
  } catch (error) {
    failed(error);
  }
}

/**
 * Delivers events and log lines. Nothing a listener or logger throws reaches the call that caused the event.
 * `emitForCall` and `logForCall` keep the current async context, so call them from the caller's own continuation.
 * Everything else belongs to no call, and runs in no request's context.
 */
export class Events {
  readonly #listeners: { [Name in keyof SwitchgearEvents]: Set<Listener<Name>> } = {
    stateChange: new Set(),
    refused: new Set(),
    threshold: new Set(),
    degraded: new Set(),
    recovered: new Set(),
    warning: new Set(),
  };
  readonly #warnedAt = new Map<string, number>();

  constructor(private readonly logger: Logger | undefined) {}

  on<Name extends keyof SwitchgearEvents>(name: Name, listener: Listener<Name>): () => void {
    if (!Object.hasOwn(this.#listeners, name)) {
      throw new ConfigError('event', `must be one of ${Object.keys(this.#listeners).join(', ')}`);
    }
    if (typeof listener !== 'function') throw new ConfigError('listener', 'must be a function');
    this.#listeners[name].add(listener);
    return () => void this.#listeners[name].delete(listener);
  }

  emit<Name extends Exclude<keyof SwitchgearEvents, 'refused'>>(name: Name, event: SwitchgearEvents[Name]): void {
    detached(() => this.emitForCall(name, event));
  }

  emitForCall<Name extends keyof SwitchgearEvents>(name: Name, event: SwitchgearEvents[Name]): void {
    if (this.#listeners[name].size === 0) return;
    const failed = (err: unknown): void => this.logForCall('error', { err }, `A ${name} listener failed`);
    // Loop over a copy. Otherwise a listener that removes itself and listens again would be called for ever.
    for (const listener of [...this.#listeners[name]]) contain(() => listener(event), failed);
  }

  /** Logs and emits a warning. The same text is repeated at most once a minute. */
  warn(code: string, message: string): void {
    const now = performance.now();
    if (now - (this.#warnedAt.get(message) ?? -Infinity) < WARNING_INTERVAL_MS) return;
    if (this.#warnedAt.size >= MAX_REMEMBERED_WARNINGS) this.#warnedAt.clear();
    this.#warnedAt.set(message, now);
    this.log('warn', { code }, message);
    this.emit('warning', { code, message });
  }

  log(level: keyof Logger, fields: object, message: string): void {
    detached(() => this.logForCall(level, fields, message));
  }

  logForCall(level: keyof Logger, fields: object, message: string): void {
    contain(
      () => this.logger?.[level](fields, message),
      () => {
        // A broken logger leaves nowhere to report to.
      },
    );
  }
}
