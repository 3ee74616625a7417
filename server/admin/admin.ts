import { Type } from '@sinclair/typebox';
import { Strict } from '../../client/core/options.js';
import { validate } from '../../client/core/validate.js';
import type { Switchgear } from '../../client/gear.js';
import { pipelineKind } from '../../client/named-pipeline.js';
import { readAudit } from './audit.js';
import { listHolds, listSubjects } from './breaker-subjects.js';
import { breakerDetail, breakerInfo, breakers, command, getBreaker } from './breakers.js';
import { bulkheadDetail, bulkheadInfo, bulkheads, getBulkhead, revoke } from './bulkheads.js';
import { listBusySubjects } from './busy-subjects.js';
import { type Entry, findEntry, listEntries, liveReplicas } from './catalog.js';
import { type AdminContext, adminContextOf, runAction } from './context.js';
import { outcomeUnknown } from './errors.js';
import { watch } from './events.js';
import { exportAll } from './export.js';
import { importAll } from './import.js';
import { limiterInfo, limiters } from './limiters.js';
import { clearPatch, patch } from './patches.js';
import { type AdminKind, countersOf } from './policy.js';
import { listReplicas } from './replicas.js';
import type { PipelineInfo } from './schemas.js';
import { changeControl, clearUsage, getUsage, listControls } from './subjects.js';
import { listTopSubjects } from './top.js';
import type { Admin, AdminOptions, PolicyAdmin } from './types.js';

const OptionsSchema = Strict({ actor: Type.Optional(Type.String()) });

type Describe<Info> = (context: AdminContext, entry: Entry) => Info | Promise<Info>;

/** Operators' actions, over the client's connection. The client need not declare the policies it acts on. */
export function createAdmin(gear: Switchgear, options: AdminOptions = {}): Admin {
  const context = adminContextOf(gear, validate(OptionsSchema, options).actor);
  const run = <Result>(action: () => Promise<Result>): Promise<Result> => runAction(context, action);
  return {
    breakers: {
      ...policyAdmin(context, breakers, breakerInfo, breakerDetail),
      get: (name, options = {}) => run(() => getBreaker(context, name, options)),
      trip: (name, options = {}) => run(() => command(context, 'trip', name, options)),
      bypass: (name, options = {}) => run(() => command(context, 'bypass', name, options)),
      reset: (name, options = {}) => run(() => command(context, 'reset', name, options)),
      holds: (name, query = {}) => run(() => listHolds(context, name, query)),
      subjects: (name, query = {}) => run(() => listSubjects(context, name, query)),
    },
    limiters: {
      ...policyAdmin(context, limiters, limiterInfo, limiterInfo),
      get: (name) => run(async () => limiterInfo(context, await findEntry(context, 'limiter', name))),
      usage: (name, subject, options = {}) => run(() => getUsage(context, name, subject, options)),
      clearUsage: (name, subject, options = {}) => run(() => clearUsage(context, name, subject, options)),
      override: (name, subject, change) => run(() => changeControl(context, 'override', name, subject, change)),
      clearOverride: (name, subject, options = {}) =>
        run(() => changeControl(context, 'clear-override', name, subject, options)),
      ban: (name, subject, options = {}) => run(() => changeControl(context, 'ban', name, subject, options)),
      clearBan: (name, subject, options = {}) => run(() => changeControl(context, 'clear-ban', name, subject, options)),
      top: (name, query = {}) => run(() => listTopSubjects(context, name, query)),
      overrides: (name, query = {}) => run(() => listControls(context, name, query)),
    },
    bulkheads: {
      ...policyAdmin(context, bulkheads, bulkheadInfo, bulkheadDetail),
      get: (name, options = {}) => run(() => getBulkhead(context, name, options)),
      subjects: (name, query = {}) => run(() => listBusySubjects(context, name, query)),
      revoke: (name, id, options = {}) => run(() => revoke(context, name, id, options)),
    },
    pipelines: (query = {}) =>
      run(() => listEntries(context, 'pipeline', query, (entry) => pipelineInfo(context, entry))),
    replicas: () => run(() => listReplicas(context)),
    audit: (query = {}) => run(() => readAudit(context, query)),
    export: () => run(() => exportAll(context)),
    import: (document, options = {}) => run(() => importAll(context, document, options)),
    events: (listener) => watch(context, listener),
  };
}

function policyAdmin<Settings, Item, Detail>(
  context: AdminContext,
  adminKind: AdminKind<Settings>,
  item: Describe<Item>,
  detail: Describe<Detail>,
): PolicyAdmin<Item, Detail> {
  const afterwards = async (entry: Entry): Promise<Detail> => {
    try {
      return await detail(context, entry);
    } catch (error) {
      throw outcomeUnknown('The change was made, but Redis then failed', error);
    }
  };
  return {
    list: (query = {}) =>
      runAction(context, () => listEntries(context, adminKind.name, query, (entry) => item(context, entry))),
    patch: (name, change) => runAction(context, () => patch(context, adminKind, name, change).then(afterwards)),
    clearPatch: (name, options = {}) =>
      runAction(context, () => clearPatch(context, adminKind, name, options).then(afterwards)),
  };
}

function pipelineInfo({ runtime }: AdminContext, entry: Entry): PipelineInfo {
  return {
    name: entry.name,
    replicas: liveReplicas(entry),
    counters: countersOf(pipelineKind, entry),
    now: runtime.now(),
  };
}
