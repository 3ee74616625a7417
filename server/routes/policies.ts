// The routes of breakers, limiters and bulkheads. Each passes its request on to one action of `createAdmin`.
import { type TSchema, Type } from '@sinclair/typebox';
import type { PolicyKind } from '../../client/core/events.js';
import { Strict } from '../../client/core/options.js';
import {
  AssignPlanBody,
  BanBody,
  BreakerChange,
  BreakerDetail,
  BreakerInfo,
  BreakerSubject,
  BulkheadDetail,
  BulkheadInfo,
  BusySubjects,
  BusySubjectsQuery,
  ChangeBody,
  ClearBanBody,
  ClearOverrideBody,
  ClearPlanBody,
  ControlsQuery,
  HeldSubject,
  HoldBody,
  LimiterInfo,
  ListQuery,
  NoFields,
  OverrideBody,
  PageOf,
  PatchBody,
  ResetBody,
  SubjectControls,
  TopQuery,
  TopSubjects,
  TrafficQuery,
  Usage,
} from '../admin/schemas.js';
import { answers, type Routes } from './openapi.js';

const Named = Type.Object({ name: Type.String({ description: 'Percent-encoded' }) });
const OptionalSubject = Strict({ subject: Type.Optional(Type.String()) });

const PolicyListQuery = Strict({ ...ListQuery.properties, ...TrafficQuery.properties });
const DetailQuery = Strict({ ...OptionalSubject.properties, ...TrafficQuery.properties });

const ofSubject = { params: Named, querystring: Strict({ subject: Type.String() }) };
const ofMember = {
  params: Named,
  querystring: Strict({ subject: Type.String(), member: Type.Optional(Type.String()) }),
};

const BREAKER_COMMANDS = [
  {
    action: 'trip',
    body: HoldBody,
    summary: 'Hold a breaker or one subject open until reset, or for forMs and then half-open',
  },
  { action: 'bypass', body: HoldBody, summary: 'Hold a breaker or one subject closed until reset, or for forMs' },
  { action: 'reset', body: ResetBody, summary: 'Close the circuit, and clear its hold and counts' },
] as const;

export function policyRoutes(app: Routes): void {
  breakerRoutes(app);
  limiterRoutes(app);
  bulkheadRoutes(app);
}

/** The routes that are the same for every kind: its list, and its patch. */
function commonRoutes(app: Routes, kind: PolicyKind, Item: TSchema, Detail: TSchema): void {
  const group = `${kind}s` as const;
  const config = { params: Named, querystring: NoFields };

  app.get(
    `/v1/${group}`,
    { schema: { ...answers(`${group}.list`, `List the ${group}`, PageOf(Item)), querystring: PolicyListQuery } },
    ({ admin, query }) => admin[group].list(query),
  );
  app.patch(
    `/v1/${group}/:name/config`,
    {
      schema: { ...answers(`${group}.patch`, 'Merge options into the live patch', Detail), ...config, body: PatchBody },
    },
    ({ admin, params, body }) => admin[group].patch(params.name, body),
  );
  app.delete(
    `/v1/${group}/:name/config`,
    { schema: { ...answers(`${group}.clearPatch`, 'Remove the whole patch', Detail), ...config, body: ChangeBody } },
    ({ admin, params, body }) => admin[group].clearPatch(params.name, body),
  );
}

function breakerRoutes(app: Routes): void {
  const target = { params: Named, querystring: OptionalSubject };
  commonRoutes(app, 'breaker', BreakerInfo, BreakerDetail);

  app.get(
    '/v1/breakers/:name',
    {
      schema: {
        ...answers('breakers.get', "A breaker's state and history", BreakerDetail),
        params: Named,
        querystring: DetailQuery,
      },
    },
    ({ admin, params, query }) => admin.breakers.get(params.name, query),
  );
  app.get(
    '/v1/breakers/:name/holds',
    {
      schema: {
        ...answers('breakers.holds', 'List the subjects that an operator holds', PageOf(HeldSubject)),
        params: Named,
        querystring: ListQuery,
      },
    },
    ({ admin, params, query }) => admin.breakers.holds(params.name, query),
  );
  app.get(
    '/v1/breakers/:name/subjects',
    {
      schema: {
        ...answers('breakers.subjects', 'List the subjects that are not closed, or are held', PageOf(BreakerSubject)),
        params: Named,
        querystring: ListQuery,
      },
    },
    ({ admin, params, query }) => admin.breakers.subjects(params.name, query),
  );
  for (const { action, body, summary } of BREAKER_COMMANDS) {
    app.post(
      `/v1/breakers/:name/${action}`,
      { schema: { ...answers(`breakers.${action}`, summary, BreakerChange), ...target, body } },
      ({ admin, params, query, body }) => admin.breakers[action](params.name, { ...body, ...query }),
    );
  }
}

function limiterRoutes(app: Routes): void {
  commonRoutes(app, 'limiter', LimiterInfo, LimiterInfo);

  app.get(
    '/v1/limiters/:name',
    {
      schema: {
        ...answers('limiters.get', "A limiter's rules", LimiterInfo),
        params: Named,
        querystring: TrafficQuery,
      },
    },
    ({ admin, params, query }) => admin.limiters.get(params.name, query),
  );
  app.get(
    '/v1/limiters/:name/overrides',
    {
      schema: {
        ...answers('limiters.overrides', 'List overrides and bans, or assigned plans', PageOf(SubjectControls)),
        params: Named,
        querystring: ControlsQuery,
      },
    },
    ({ admin, params, query }) => admin.limiters.overrides(params.name, query),
  );
  app.get(
    '/v1/limiters/:name/usage',
    { schema: { ...answers('limiters.usage', "One subject's decision, with nothing spent", Usage), ...ofMember } },
    ({ admin, params, query: { subject, member } }) => admin.limiters.usage(params.name, subject, { member }),
  );
  app.delete(
    '/v1/limiters/:name/usage',
    { schema: { ...answers('limiters.clearUsage', 'Forget usage and lockout', Usage), ...ofMember, body: ChangeBody } },
    ({ admin, params, query: { subject, member }, body }) =>
      admin.limiters.clearUsage(params.name, subject, { ...body, member }),
  );
  app.put(
    '/v1/limiters/:name/override',
    { schema: { ...answers('limiters.override', "Set a subject's limits", Usage), ...ofSubject, body: OverrideBody } },
    ({ admin, params, query, body }) => admin.limiters.override(params.name, query.subject, body),
  );
  app.delete(
    '/v1/limiters/:name/override',
    {
      schema: {
        ...answers('limiters.clearOverride', 'Remove an override', Usage),
        ...ofSubject,
        body: ClearOverrideBody,
      },
    },
    ({ admin, params, query, body }) => admin.limiters.clearOverride(params.name, query.subject, body),
  );
  app.put(
    '/v1/limiters/:name/plan',
    {
      schema: {
        ...answers('limiters.assignPlan', 'Put a subject on a plan', Usage),
        ...ofSubject,
        body: AssignPlanBody,
      },
    },
    ({ admin, params, query, body }) => admin.limiters.assignPlan(params.name, query.subject, body),
  );
  app.delete(
    '/v1/limiters/:name/plan',
    { schema: { ...answers('limiters.clearPlan', 'End an assignment', Usage), ...ofSubject, body: ClearPlanBody } },
    ({ admin, params, query, body }) => admin.limiters.clearPlan(params.name, query.subject, body),
  );
  app.put(
    '/v1/limiters/:name/ban',
    { schema: { ...answers('limiters.ban', "Refuse all of a subject's calls", Usage), ...ofSubject, body: BanBody } },
    ({ admin, params, query, body }) => admin.limiters.ban(params.name, query.subject, body),
  );
  app.delete(
    '/v1/limiters/:name/ban',
    { schema: { ...answers('limiters.clearBan', 'Lift a ban', Usage), ...ofSubject, body: ClearBanBody } },
    ({ admin, params, query, body }) => admin.limiters.clearBan(params.name, query.subject, body),
  );
  app.get(
    '/v1/limiters/:name/top',
    {
      schema: {
        ...answers('limiters.top', 'The heaviest subjects of the last five minutes', TopSubjects),
        params: Named,
        querystring: TopQuery,
      },
    },
    ({ admin, params, query }) => admin.limiters.top(params.name, query),
  );
}

function bulkheadRoutes(app: Routes): void {
  commonRoutes(app, 'bulkhead', BulkheadInfo, BulkheadDetail);

  app.get(
    '/v1/bulkheads/:name',
    {
      schema: {
        ...answers('bulkheads.get', "A bulkhead's occupancy and permit holders", BulkheadDetail),
        params: Named,
        querystring: DetailQuery,
      },
    },
    ({ admin, params, query }) => admin.bulkheads.get(params.name, query),
  );
  app.get(
    '/v1/bulkheads/:name/subjects',
    {
      schema: {
        ...answers('bulkheads.subjects', 'The busiest subjects', BusySubjects),
        params: Named,
        querystring: BusySubjectsQuery,
      },
    },
    ({ admin, params, query }) => admin.bulkheads.subjects(params.name, query),
  );
  app.delete(
    '/v1/bulkheads/:name/permits/:id',
    {
      schema: {
        ...answers('bulkheads.revoke', 'Revoke a stuck permit', BulkheadDetail),
        params: Type.Object({ ...Named.properties, id: Type.String() }),
        querystring: OptionalSubject,
        body: ChangeBody,
      },
    },
    ({ admin, params, query, body }) => admin.bulkheads.revoke(params.name, params.id, { ...body, ...query }),
  );
}
