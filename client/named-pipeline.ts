// `gear.pipeline`: a pipeline that logs what its policies do, and adds it to the fleet's counters.
import type { Activity, NamedPipeline } from './core/context.js';
import type { Policy } from './core/policy.js';
import { type Kind, Registration } from './fleet/registry.js';
import type { Runtime } from './fleet/runtime.js';
import { pipelineReportingTo, type Substitutes } from './policies/pipeline.js';

const ACTIVITIES = {
  retry: { counter: 'retries', level: 'info', message: 'Retrying a call' },
  timeout: { counter: 'timeouts', level: 'warn', message: 'A call timed out' },
  fallback: { counter: 'fallbacks', level: 'warn', message: 'A fallback answered a call' },
  shed: { counter: 'sheds', level: 'warn', message: 'A call was shed' },
} as const;

export const pipelineKind: Kind<undefined, (typeof ACTIVITIES)[Activity]['counter']> = {
  name: 'pipeline',
  counters: Object.values(ACTIVITIES).map(({ counter }) => counter),
  resolve: () => undefined,
};

/** Several pipelines may share a name, and then share its counters. */
export function namedPipeline<Policies extends readonly Policy<unknown>[]>(
  { registry, events, id, namespace }: Runtime,
  name: string,
  policies: Policies,
): Policy<Substitutes<Policies>> {
  const registration = new Registration(pipelineKind, name, {});
  const named = registry.declare<NamedPipeline>(registration, () => ({
    identity: { clientId: id, namespace, name },
    record(activity, cause) {
      const { counter, level, message } = ACTIVITIES[activity];
      registration.count(counter);
      events.logForCall(level, { pipeline: name, activity: counter, ...errorFields(cause) }, message);
    },
  }));
  return pipelineReportingTo(named, policies);
}

/** An error's message and other fields may hold URLs and headers, and so secrets. These two are enough to search by. */
function errorFields(cause: unknown): object {
  try {
    const { name, code } = Object(cause);
    return { error: name, code };
  } catch {
    // A getter threw, and the caller must still get its own error.
    return {};
  }
}
