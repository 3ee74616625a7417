// The attributes that spans and metrics share. Each has few values, so none holds a subject or an error's message.
import type { Attributes } from '@opentelemetry/api';
import type { ActivityMessage } from '../../core/context.js';
import type { CallMessage, DecisionMessage } from '../../fleet/channels.js';

export function decisionAttributes(decision: DecisionMessage): Attributes {
  const attributes = policyAttributes(decision);
  attributes['switchgear.decision.outcome'] = decision.outcome;
  attributes['switchgear.decision.degraded'] = decision.degraded;
  if (decision.code !== undefined) attributes['switchgear.refusal.code'] = decision.code;
  return attributes;
}

export function callAttributes(call: CallMessage): Attributes {
  const attributes = policyAttributes(call);
  if (call.outcome !== undefined) attributes['switchgear.call.outcome'] = call.outcome;
  return attributes;
}

export function activityAttributes({ pipeline, cause }: ActivityMessage): Attributes {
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
