import { Type } from '@sinclair/typebox';
import { Strict } from '../../client/core/options.js';
import {
  ChangeBody,
  LimiterInfo,
  OverrideBody,
  PageOf,
  PageQuery,
  SubjectControls,
  TimedBody,
  Usage,
} from '../admin/schemas.js';
import { answers, Named, NoQuery, type Routes } from './common.js';
import { policyRoutes } from './policies.js';

const ofSubject = { params: Named, querystring: Strict({ subject: Type.String() }) };
const ofMember = {
  params: Named,
  querystring: Strict({ subject: Type.String(), member: Type.Optional(Type.String()) }),
};

export function limiterRoutes(app: Routes): void {
  policyRoutes(app, 'limiter', LimiterInfo, LimiterInfo);

  app.get(
    '/v1/limiters/:name',
    { schema: { ...answers('limiters.get', "A limiter's rules", LimiterInfo), params: Named, querystring: NoQuery } },
    ({ admin, params }) => admin.limiters.get(params.name),
  );
  app.get(
    '/v1/limiters/:name/overrides',
    {
      schema: {
        ...answers('limiters.overrides', 'List every override and ban', PageOf(SubjectControls)),
        params: Named,
        querystring: PageQuery,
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
    { schema: { ...answers('limiters.clearOverride', 'Remove an override', Usage), ...ofSubject, body: ChangeBody } },
    ({ admin, params, query, body }) => admin.limiters.clearOverride(params.name, query.subject, body),
  );
  app.put(
    '/v1/limiters/:name/ban',
    { schema: { ...answers('limiters.ban', "Refuse all of a subject's calls", Usage), ...ofSubject, body: TimedBody } },
    ({ admin, params, query, body }) => admin.limiters.ban(params.name, query.subject, body),
  );
  app.delete(
    '/v1/limiters/:name/ban',
    { schema: { ...answers('limiters.clearBan', 'Lift a ban', Usage), ...ofSubject, body: ChangeBody } },
    ({ admin, params, query, body }) => admin.limiters.clearBan(params.name, query.subject, body),
  );
}
