// The client. A reader starts here: it joins the runtime (fleet/runtime.ts) to the three kinds of shared policy.
import { Breakers } from './breaker/policy.js';
import type { Breaker, BreakerOptions } from './breaker/types.js';
import { Bulkheads } from './bulkhead/policy.js';
import type { Bulkhead, BulkheadOptions } from './bulkhead/types.js';
import type { SwitchgearEvents } from './core/events.js';
import { checkOptions, type SwitchgearOptions } from './core/options.js';
import type { Policy } from './core/policy.js';
import { type HasRuntime, RUNTIME, Runtime } from './fleet/runtime.js';
import { Limiters } from './limiter/policy.js';
import type { Limiter, LimiterOptions } from './limiter/types.js';
import { namedPipeline } from './named-pipeline.js';
import type { Substitutes } from './policies/pipeline.js';

/** A client: one connection to Redis, and the policies declared on it. Make one for each process. */
export interface Switchgear extends AsyncDisposable {
  /** Declares a circuit breaker that every replica using this name shares. */
  breaker(name: string, options?: BreakerOptions): Breaker;
  /** Declares a rate limit that every replica using this name shares. */
  limiter(name: string, options: LimiterOptions): Limiter;
  /** Declares a cap on concurrent calls that every replica using this name shares. */
  bulkhead(name: string, options: BulkheadOptions): Bulkhead;
  /** Like `pipeline`, and also logs and counts its retries, timeouts, fallbacks and sheds under `name`. */
  pipeline<Policies extends Policy<unknown>[]>(name: string, ...policies: Policies): Policy<Substitutes<Policies>>;
  /**
   * Runs `declare`, whose policies replace those that the last `redeclare` made. Usage, circuits, permits and queues are
   * kept. A policy that it leaves out is withdrawn. If it throws, none is, and operators are shown why.
   */
  redeclare<Result>(declare: () => Result): Result;
  /** Resolves once connected, with every policy declared so far registered. Rejects on wrong credentials. */
  ready(): Promise<void>;
  /** Adds a listener, and returns the function that removes it. */
  on<Name extends keyof SwitchgearEvents>(
    event: Name,
    listener: (event: SwitchgearEvents[Name]) => unknown,
  ): () => void;
  /**
   * Resolves once the releases, outcomes, unspent tokens and counts so far have reached Redis, or failed to. Await it
   * before the process may be frozen. It never rejects, and the client goes on working.
   */
  flush(): Promise<void>;
  /** Reports pending outcomes, releases permits and disconnects. Later calls are answered as if Redis were down. */
  close(): Promise<void>;
}

/** Creates a client. It connects in the background, and throws only for bad options. */
export function createSwitchgear(options: SwitchgearOptions): Switchgear {
  checkOptions(options);
  const runtime = new Runtime(options);
  const breakers = new Breakers(runtime);
  const limiters = new Limiters(runtime);
  const bulkheads = new Bulkheads(runtime);
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => {
    closing ??= runtime.close(() => Promise.all([limiters.close(), breakers.close(), bulkheads.close()]));
    return closing;
  };
  const flush = async (): Promise<void> => {
    await (closing ?? Promise.all([limiters.flush(), breakers.flush(), bulkheads.flush(), runtime.heartbeat?.flush()]));
  };
  const gear: Switchgear & HasRuntime = {
    breaker: (name, declaration) => breakers.declare(name, declaration),
    limiter: (name, declaration) => limiters.declare(name, declaration),
    bulkhead: (name, declaration) => bulkheads.declare(name, declaration),
    pipeline: (name, ...policies) => namedPipeline(runtime, name, policies),
    redeclare: (declare) => runtime.registry.redeclare(declare),
    ready: () => runtime.ready(),
    on: (event, listener) => runtime.events.on(event, listener),
    flush,
    close,
    [Symbol.asyncDispose]: close,
    [RUNTIME]: () => runtime,
  };
  return gear;
}
