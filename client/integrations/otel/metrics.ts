import type { Counter, Histogram, Meter } from '@opentelemetry/api';
import type { ActivityMessage } from '../../core/context.js';
import type { CallMessage, DecisionMessage } from '../../fleet/channels.js';
import { activityAttributes, callAttributes, decisionAttributes } from './attributes.js';

/** In seconds. The SDK's own buckets suit milliseconds, and would put nearly every value in the first. */
const WAIT_BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
const DECISION_BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1];

/** The counters and histograms of one meter. */
export class Metrics {
  readonly #decisions: Counter;
  readonly #calls: Counter;
  readonly #activities: Record<ActivityMessage['activity'], Counter>;
  readonly #decisionDuration: Histogram;
  readonly #queueDuration: Histogram;
  readonly #callDuration: Histogram;

  constructor(meter: Meter) {
    const counter = (name: string, unit: string, description: string): Counter =>
      meter.createCounter(name, { unit, description });
    const histogram = (name: string, explicitBucketBoundaries: number[], description: string): Histogram =>
      meter.createHistogram(name, { unit: 's', description, advice: { explicitBucketBoundaries } });

    this.#decisions = counter('switchgear.decisions', '{decision}', 'Answers of limiters, breakers and bulkheads.');
    this.#calls = counter('switchgear.calls', '{call}', 'Calls that ran under a breaker or bulkhead, and ended.');
    this.#activities = {
      retry: counter('switchgear.retries', '{retry}', 'Attempts after the first.'),
      timeout: counter('switchgear.timeouts', '{timeout}', 'Calls that ran out of time.'),
      fallback: counter('switchgear.fallbacks', '{fallback}', 'Calls that a fallback answered.'),
      shed: counter('switchgear.sheds', '{shed}', 'Calls that load shedding refused.'),
    };
    this.#decisionDuration = histogram('switchgear.decision.duration', DECISION_BUCKETS, 'Time to decide, unqueued.');
    this.#queueDuration = histogram('switchgear.queue.duration', WAIT_BUCKETS, 'Time that a queued call waited.');
    this.#callDuration = histogram('switchgear.call.duration', WAIT_BUCKETS, 'Time that a guarded call ran.');
  }

  recordDecision(decision: DecisionMessage): void {
    const { durationMs, queuedMs } = decision;
    const attributes = decisionAttributes(decision);
    this.#decisions.add(1, attributes);
    this.#decisionDuration.record((durationMs - queuedMs) / 1000, attributes);
    if (queuedMs > 0) this.#queueDuration.record(queuedMs / 1000, attributes);
  }

  recordCall(call: CallMessage): void {
    const attributes = callAttributes(call);
    this.#calls.add(1, attributes);
    this.#callDuration.record(call.durationMs / 1000, attributes);
  }

  recordActivity(message: ActivityMessage): void {
    this.#activities[message.activity].add(1, activityAttributes(message));
  }
}
