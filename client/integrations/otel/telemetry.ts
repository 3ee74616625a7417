// The spans, events and metrics that are made, with their names and attributes. The attributes that spans and metrics
// share have few values each, so none holds a subject or an error's message.

import type { Attributes, Counter, Histogram, Meter, Span, Tracer } from '@opentelemetry/api';
import type { Activity, ActivityMessage } from '../../core/context.js';
import type { CallMessage, DecisionMessage } from '../../fleet/channels.js';

function decisionAttributes(decision: DecisionMessage): Attributes {
  const attributes = policyAttributes(decision);
  attributes['switchgear.decision.outcome'] = decision.outcome;
  attributes['switchgear.decision.degraded'] = decision.degraded;
  if (decision.code !== undefined) attributes['switchgear.refusal.code'] = decision.code;
  return attributes;
}

function callAttributes(call: CallMessage): Attributes {
  const attributes = policyAttributes(call);
  if (call.outcome !== undefined) attributes['switchgear.call.outcome'] = call.outcome;
  return attributes;
}

function activityAttributes({ pipeline, cause }: ActivityMessage): Attributes {
  return {
    ...(pipeline && { 'switchgear.namespace': pipeline.namespace, 'switchgear.pipeline.name': pipeline.name }),
    'error.type': errorType(cause),
  };
}

function policyAttributes({ namespace, kind, name }: DecisionMessage | CallMessage): Attributes {
  return { 'switchgear.namespace': namespace, 'switchgear.policy.kind': kind, 'switchgear.policy.name': name };
}

/** An error's code, else an HTTP status, else an error's name. `_OTHER` is OpenTelemetry's word for none of these. */
function errorType(cause: unknown): string {
  const { code, status, name } = Object(cause);
  if (typeof code === 'string') return code;
  if (Number.isInteger(status)) return String(status);
  // A thrown object that is no error may be a record, whose `name` is somebody's.
  return typeof name === 'string' && 'stack' in Object(cause) ? name : '_OTHER';
}

/** The span is made once the decision is over. It is never active, so it is the parent of nothing. */
export function addDecisionSpan(tracer: Tracer, decision: DecisionMessage, withSubject: boolean): void {
  const { kind, name, subject, retryAfterMs, startedAt, durationMs, queuedMs } = decision;
  const attributes = decisionAttributes(decision);
  attributes['switchgear.queue.duration'] = queuedMs / 1000;
  if (retryAfterMs !== null) attributes['switchgear.refusal.retry_after'] = retryAfterMs / 1000;
  if (withSubject && subject !== undefined) attributes['switchgear.subject'] = subject;
  tracer.startSpan(`${kind} ${name}`, { attributes, startTime: startedAt }).end(startedAt + durationMs);
}

export function addActivityEvent(span: Span, message: ActivityMessage): void {
  const attributes = activityAttributes(message);
  if (message.delayMs !== undefined) {
    attributes['switchgear.retry.attempt'] = message.attempt;
    attributes['switchgear.retry.delay'] = message.delayMs / 1000;
  }
  span.addEvent(`switchgear.${message.activity}`, attributes);
}

/** In seconds. The SDK's own buckets suit milliseconds, and would put nearly every value in the first. */
const WAIT_BUCKETS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
const DECISION_BUCKETS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1];

/** The counters and histograms of one meter. */
export class Metrics {
  readonly #decisions: Counter;
  readonly #calls: Counter;
  readonly #activities: Record<Activity, Counter>;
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
