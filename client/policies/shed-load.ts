import { Type } from '@sinclair/typebox';
import { Context, reportActivity } from '../core/context.js';
import { ConfigError, OverloadedError } from '../core/errors.js';
import { Count, Strict } from '../core/options.js';
import type { ExecuteOptions, Guarded, Policy } from '../core/policy.js';
import { checkResult } from '../core/policy.js';
import { yieldIfDue } from '../core/timers.js';
import { validate } from '../core/validate.js';
import { eventLoopDelayMs } from './event-loop.js';

/** Options for `shedLoad`. At least one is required. */
export interface ShedLoadOptions {
  /** The most calls that may run at once in this process. */
  maxInFlight?: number | undefined;
  /** Refuse calls while the event loop runs later than this. */
  maxEventLoopDelayMs?: number | undefined;
}

const ShedLoadSchema = Strict({
  maxInFlight: Type.Optional(Count()),
  maxEventLoopDelayMs: Type.Optional(Type.Number({ exclusiveMinimum: 0 })),
});

/** How long room is kept for a priority after its last call. */
const PRIORITY_MEMORY_MS = 10_000;

/** Refuses work that this process has no room for with `OverloadedError`, lowest `priority` first. */
export function shedLoad(options: ShedLoadOptions): Policy {
  const { maxInFlight = Infinity, maxEventLoopDelayMs = Infinity } = validate(ShedLoadSchema, options);
  if (maxInFlight === Infinity && maxEventLoopDelayMs === Infinity) {
    throw new ConfigError('maxInFlight', 'or maxEventLoopDelayMs is required');
  }
  let inFlight = 0;
  let topPriority = 0;
  let topSeenAt = 0;

  /** The highest priority in use gets all of each limit; one below it gets 3/4, two below 2/3, and none under half. */
  function shareFor(priority: number): number {
    const now = performance.now();
    if (priority >= topPriority || now - topSeenAt > PRIORITY_MEMORY_MS) {
      topPriority = Math.max(0, priority);
      topSeenAt = now;
    }
    const gap = topPriority - priority;
    return 0.5 + 0.5 / (1 + gap);
  }

  function hasRoom(share: number): boolean {
    if (maxEventLoopDelayMs !== Infinity && eventLoopDelayMs() > maxEventLoopDelayMs * share) return false;
    return inFlight === 0 ? maxInFlight > 0 : inFlight + 1 <= maxInFlight * share;
  }

  return {
    async execute<T>(fn: Guarded<T>, callOptions?: ExecuteOptions): Promise<T> {
      const context = Context.of(fn, callOptions);
      context.abortSignal?.throwIfAborted();
      if (!hasRoom(shareFor(context.priority))) {
        const error = new OverloadedError('shedLoad');
        reportActivity(context, 'sheds', error);
        await yieldIfDue();
        throw error;
      }
      inFlight++;
      try {
        return checkResult(await fn(context));
      } finally {
        inFlight--;
      }
    },
  };
}
