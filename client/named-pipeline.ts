// `gear.pipeline`: a pipeline that logs what its policies do, and adds it to the fleet's counters.
import type { Activity, Observer, Policy } from './core/policy.js';
import { type Kind, Registration } from './fleet/registry.js';
import type { Runtime } from './fleet/runtime.js';
import { observedPipeline, type Substitutes } from './policies/pipeline.js';

export const pipelineKind: Kind<undefined, Activity> = {
  name: 'pipeline',
  counters: ['retries', 'timeouts', 'fallbacks', 'sheds'],
  resolve: () => undefined,
};

const MESSAGES: Record<Activity, string> = {
  retries: 'Retrying a call',
  timeouts: 'A call timed out',
  fallbacks: 'A fallback answered a call',
  sheds: 'A call was shed',
};

/** Several pipelines may share a name, and then share its counters. */
export function namedPipeline<Policies extends readonly Policy<unknown>[]>(
  { registry, events, id, namespace }: Runtime,
  name: string,
  policies: Policies,
): Policy<Substitutes<Policies>> {
  const registration = new Registration(pipelineKind, name, {});
  const observer = registry.declare<Observer>(registration, () => {
    const observe = (activity: Activity, error: unknown): void => {
      registration.count(activity);
      // An error's message and fields may hold URLs and headers, and so secrets. Its kind is enough to search by.
      const { name: errorName, code } = Object(error) as NodeJS.ErrnoException;
      const fields = { pipeline: name, activity, error: errorName, code };
      events.logForCall(activity === 'retries' ? 'info' : 'warn', fields, MESSAGES[activity]);
    };
    return Object.assign(observe, { pipeline: { clientId: id, namespace, name } });
  });
  return observedPipeline(observer, policies);
}
