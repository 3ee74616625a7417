import { Type } from '@sinclair/typebox';
import { BulkheadDetail, BulkheadInfo, BusySubjects, BusySubjectsQuery, ChangeBody } from '../admin/schemas.js';
import { answers, Named, OptionalSubject, type Routes } from './common.js';
import { policyRoutes } from './policies.js';

export function bulkheadRoutes(app: Routes): void {
  policyRoutes(app, 'bulkhead', BulkheadInfo, BulkheadDetail);

  app.get(
    '/v1/bulkheads/:name',
    {
      schema: {
        ...answers('bulkheads.get', "A bulkhead's occupancy and permit holders", BulkheadDetail),
        params: Named,
        querystring: OptionalSubject,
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
