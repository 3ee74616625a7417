// `createAdmin`: every action that operators have, and the function that does it. Start reading here.
import { Type } from '@sinclair/typebox';
import type { PolicyKind } from '../../client/core/events.js';
import { Strict } from '../../client/core/options.js';
import { validate } from '../../client/core/validate.js';
import type { Switchgear } from '../../client/gear.js';
import { readAudit } from './audit.js';
import { breakerDetail, breakerInfo, breakers, commandBreaker, getBreaker } from './breakers.js';
import { bulkheadDetail, bulkheadInfo, bulkheads, getBulkhead, listBusySubjects, revokePermit } from './bulkheads.js';
import { listPolicies, type StoredPolicy } from './catalog.js';
import { listHolds, listSubjects } from './circuits.js';
import { type AdminContext, adminContextOf, runAction } from './context.js';
import { changeControl, listControls } from './controls.js';
import { failedAfterChange } from './errors.js';
import { watch } from './events.js';
import { exportAll } from './export.js';
import { importAll } from './import.js';
import { getLimiter, limiterInfo, limiters, listTopSubjects } from './limiters.js';
import { listOutages } from './outages.js';
import { clearPatch, patch } from './patches.js';
import { type AdminKind, describePipeline } from './policy.js';
import { listReplicas } from './replicas.js';
import type { PolicyInfo } from './schemas.js';
import { splitTrafficMs, withTraffic } from './traffic.js';
import type { Admin, AdminOptions, PolicyAdmin } from './types.js';
import { clearUsage, getUsage } from './usage.js';

const OptionsSchema = Strict({ actor: Type.Optional(Type.String()) });

type Describe<Info> = (context: AdminContext, policy: StoredPolicy) => Info | Promise<Info>;

/** Operators' actions, over the client's connection. The client need not declare the policies it acts on. */
export function createAdmin(gear: Switchgear, options: AdminOptions = {}): Admin {
  const context = adminContextOf(gear, validate(OptionsSchema, options).actor);
  const run = <Result>(action: () => Promise<Result>): Promise<Result> => runAction(context, action);
  return {
    breakers: {
      ...policyAdmin(context, breakers, breakerInfo, breakerDetail),
      get: getter(context, 'breaker', getBreaker),
      trip: (name, options = {}) => run(() => commandBreaker(context, 'trip', name, options)),
      bypass: (name, options = {}) => run(() => commandBreaker(context, 'bypass', name, options)),
      reset: (name, options = {}) => run(() => commandBreaker(context, 'reset', name, options)),
      holds: (name, query = {}) => run(() => listHolds(context, name, query)),
      subjects: (name, query = {}) => run(() => listSubjects(context, name, query)),
    },
    limiters: {
      ...policyAdmin(context, limiters, limiterInfo, limiterInfo),
      get: getter(context, 'limiter', getLimiter),
      usage: (name, subject, options = {}) => run(() => getUsage(context, name, subject, options)),
      clearUsage: (name, subject, options = {}) => run(() => clearUsage(context, name, subject, options)),
      override: (name, subject, change) => run(() => changeControl(context, 'override', name, subject, change)),
      clearOverride: (name, subject, options = {}) =>
        run(() => changeControl(context, 'clear-override', name, subject, options)),
      assignPlan: (name, subject, change) => run(() => changeControl(context, 'assign-plan', name, subject, change)),
      clearPlan: (name, subject, options = {}) =>
        run(() => changeControl(context, 'clear-plan', name, subject, options)),
      ban: (name, subject, options = {}) => run(() => changeControl(context, 'ban', name, subject, options)),
      clearBan: (name, subject, options = {}) => run(() => changeControl(context, 'clear-ban', name, subject, options)),
      top: (name, query = {}) => run(() => listTopSubjects(context, name, query)),
      overrides: (name, query = {}) => run(() => listControls(context, name, query)),
    },
    bulkheads: {
      ...policyAdmin(context, bulkheads, bulkheadInfo, bulkheadDetail),
      get: getter(context, 'bulkhead', getBulkhead),
      subjects: (name, query = {}) => run(() => listBusySubjects(context, name, query)),
      revoke: (name, id, options = {}) => run(() => revokePermit(context, name, id, options)),
    },
    pipelines: (query = {}) => run(() => listPolicies(context, 'pipeline', query, describePipeline)),
    replicas: () => run(() => listReplicas(context)),
    outages: (query = {}) => run(() => listOutages(context, query)),
    audit: (query = {}) => run(() => readAudit(context, query)),
    export: () => run(() => exportAll(context)),
    import: (document, options = {}) => run(() => importAll(context, document, options)),
    events: (listener) => watch(context, listener),
  };
}

/** The action that reads one policy, with its traffic if that is asked for. */
function getter<Detail extends PolicyInfo>(
  context: AdminContext,
  kind: PolicyKind,
  get: (context: AdminContext, name: string, options: unknown) => Promise<Detail>,
): (name: string, options?: object) => Promise<Detail> {
  return (name, options = {}) =>
    runAction(context, async () => {
      const [trafficMs, rest] = splitTrafficMs(options);
      return withTraffic(context, kind, await get(context, name, rest), trafficMs);
    });
}

/** The actions that every kind of policy has. */
function policyAdmin<Info extends PolicyInfo, Detail>(
  context: AdminContext,
  kind: AdminKind,
  info: Describe<Info>,
  detail: Describe<Detail>,
): PolicyAdmin<Info, Detail> {
  async function describeChanged(policy: StoredPolicy): Promise<Detail> {
    try {
      return await detail(context, policy);
    } catch (error) {
      throw failedAfterChange(error);
    }
  }
  return {
    list: (query = {}) =>
      runAction(context, () => {
        const [trafficMs, rest] = splitTrafficMs(query);
        return listPolicies(context, kind.name, rest, async (_, policy) =>
          withTraffic(context, kind.name, await info(context, policy), trafficMs),
        );
      }),
    patch: (name, change) => runAction(context, () => patch(context, kind, name, change).then(describeChanged)),
    clearPatch: (name, options = {}) =>
      runAction(context, () => clearPatch(context, kind, name, options).then(describeChanged)),
  };
}
