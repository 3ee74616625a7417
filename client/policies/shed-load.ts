// Refuses calls when this process has too many in flight, or when its event loop runs late.
import { Type } from '@sinclair/typebox';
import { Context, reportActivity } from '../core/context.js';
import { ConfigError, OverloadedError } from '../core/errors.js';
import { Count, Strict } from '../core/options.js';
import { checkResult, type ExecuteOptions, type Guarded, type Policy } from '../core/policy.js';
import { realTimers, yieldIfDue } from '../core/timers.js';
import { validate } from '../core/validate.js';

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
    // With nothing running, a call of any priority may start.
    if (inFlight === 0) return maxInFlight > 0;
    return inFlight + 1 <= maxInFlight * share;
  }

  return {
    async execute<T>(fn: Guarded<T>, callOptions?: ExecuteOptions): Promise<T> {
      const context = Context.of(fn, callOptions);
      context.abortSignal?.throwIfAborted();
      if (!hasRoom(shareFor(context.priority))) {
        const error = new OverloadedError('shedLoad');
        reportActivity(context, 'shed', error);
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

// The event loop's delay, measured once for the whole process

const SAMPLE_MS = 20;
/** Sampling stops this many samples after the last reading, so a policy that is dropped leaves no timer. */
const IDLE_SAMPLES = 250;

let timer: NodeJS.Timeout | undefined;
let dueAt = 0;
let recentMs = 0;
let samplesUnread = 0;

/** How late timers are running. It rises at once, and halves with each punctual sample. */
function eventLoopDelayMs(): number {
  samplesUnread = 0;
  if (timer === undefined) {
    recentMs = 0;
    schedule();
  }
  // Calls that arrive during a stall come before the sample that would reveal it.
  return Math.max(recentMs, realTimers.now() - dueAt);
}

function schedule(): void {
  dueAt = realTimers.now() + SAMPLE_MS;
  timer = realTimers.setTimeout(sample, SAMPLE_MS).unref();
}

function sample(): void {
  recentMs = Math.max(recentMs / 2, realTimers.now() - dueAt);
  if (++samplesUnread < IDLE_SAMPLES) schedule();
  else timer = undefined;
}
