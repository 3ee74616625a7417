import { Type } from '@sinclair/typebox';
import { Strict } from '../core/schema.js';
import { validate } from '../core/validate.js';
import type { Switchgear } from '../gear.js';
import { pipelineKind } from '../named-pipeline.js';
import { readAudit } from './audit.js';
import { breakerDetail, breakerInfo, breakers, command, getBreaker, listHolds } from './breakers.js';
import { bulkheadDetail, bulkheadInfo, bulkheads, getBulkhead, revoke } from './bulkheads.js';
import { type Entry, findEntry, listEntries, liveReplicas } from './catalog.js';
import { attend, type Desk, deskOf } from './desk.js';
import { outcomeUnknown } from './errors.js';
import { watch } from './events.js';
import { limiterInfo, limiters } from './limiters.js';
import { clearPatch, patch } from './patches.js';
import { countersOf, type Family } from './policy.js';
import { listReplicas } from './replicas.js';
import type { PipelineInfo } from './schemas.js';
import { changeControl, clearUsage, getUsage, listControls } from './subjects.js';
import type { Admin, AdminOptions, PolicyAdmin } from './types.js';

const OptionsSchema = Strict({ actor: Type.Optional(Type.String()) });

type Describe<Info> = (desk: Desk, entry: Entry) => Info | Promise<Info>;

/** Operators' actions, over the client's connection. The client need not declare the policies it acts on. */
export function createAdmin(gear: Switchgear, options: AdminOptions = {}): Admin {
  const desk = deskOf(gear, validate(OptionsSchema, options).actor);
  const run = <Result>(action: () => Promise<Result>): Promise<Result> => attend(desk, action);
  return {
    breakers: {
      ...policyAdmin(desk, breakers, breakerInfo, breakerDetail),
      get: (name, options = {}) => run(() => getBreaker(desk, name, options)),
      trip: (name, options = {}) => run(() => command(desk, 'trip', name, options)),
      bypass: (name, options = {}) => run(() => command(desk, 'bypass', name, options)),
      reset: (name, options = {}) => run(() => command(desk, 'reset', name, options)),
      holds: (name, query = {}) => run(() => listHolds(desk, name, query)),
    },
    limiters: {
      ...policyAdmin(desk, limiters, limiterInfo, limiterInfo),
      get: (name) => run(async () => limiterInfo(desk, await findEntry(desk, 'limiter', name))),
      usage: (name, subject, options = {}) => run(() => getUsage(desk, name, subject, options)),
      clearUsage: (name, subject, options = {}) => run(() => clearUsage(desk, name, subject, options)),
      override: (name, subject, change) => run(() => changeControl(desk, 'override', name, subject, change)),
      clearOverride: (name, subject, options = {}) =>
        run(() => changeControl(desk, 'clear-override', name, subject, options)),
      ban: (name, subject, options = {}) => run(() => changeControl(desk, 'ban', name, subject, options)),
      clearBan: (name, subject, options = {}) => run(() => changeControl(desk, 'clear-ban', name, subject, options)),
      overrides: (name, query = {}) => run(() => listControls(desk, name, query)),
    },
    bulkheads: {
      ...policyAdmin(desk, bulkheads, bulkheadInfo, bulkheadDetail),
      get: (name, options = {}) => run(() => getBulkhead(desk, name, options)),
      revoke: (name, id, options = {}) => run(() => revoke(desk, name, id, options)),
    },
    pipelines: (query = {}) => run(() => listEntries(desk, 'pipeline', query, (entry) => pipelineInfo(desk, entry))),
    replicas: () => run(() => listReplicas(desk)),
    audit: (query = {}) => run(() => readAudit(desk, query)),
    events: (listener) => watch(desk, listener),
  };
}

function policyAdmin<Settings, Item, Detail>(
  desk: Desk,
  family: Family<Settings>,
  item: Describe<Item>,
  detail: Describe<Detail>,
): PolicyAdmin<Item, Detail> {
  const afterwards = async (entry: Entry): Promise<Detail> => {
    try {
      return await detail(desk, entry);
    } catch (error) {
      throw outcomeUnknown('The change was made, but Redis then failed', error);
    }
  };
  return {
    list: (query = {}) => attend(desk, () => listEntries(desk, family.name, query, (entry) => item(desk, entry))),
    patch: (name, change) => attend(desk, () => patch(desk, family, name, change).then(afterwards)),
    clearPatch: (name, options = {}) => attend(desk, () => clearPatch(desk, family, name, options).then(afterwards)),
  };
}

function pipelineInfo({ runtime }: Desk, entry: Entry): PipelineInfo {
  return {
    name: entry.name,
    replicas: liveReplicas(entry),
    counters: countersOf(pipelineKind, entry),
    now: runtime.now(),
  };
}
