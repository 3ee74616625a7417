import type { Span, Tracer } from '@opentelemetry/api';
import type { ActivityMessage } from '../../core/context.js';
import type { DecisionMessage } from '../../fleet/channels.js';
import { activityAttributes, decisionAttributes } from './attributes.js';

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
