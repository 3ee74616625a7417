import {
  BreakerChange,
  BreakerDetail,
  BreakerInfo,
  BreakerSubject,
  HeldSubject,
  HoldBody,
  PageOf,
  PageQuery,
  ResetBody,
} from '../admin/schemas.js';
import { answers, Named, OptionalSubject, type Routes } from './common.js';
import { policyRoutes } from './policies.js';

const ACTIONS = [
  {
    action: 'trip',
    body: HoldBody,
    summary: 'Hold a breaker or one subject open until reset, or for forMs and then half-open',
  },
  { action: 'bypass', body: HoldBody, summary: 'Hold a breaker or one subject closed until reset, or for forMs' },
  { action: 'reset', body: ResetBody, summary: 'Close the circuit, and clear its hold and counts' },
] as const;

export function breakerRoutes(app: Routes): void {
  const target = { params: Named, querystring: OptionalSubject };
  policyRoutes(app, 'breaker', BreakerInfo, BreakerDetail);

  app.get(
    '/v1/breakers/:name',
    { schema: { ...answers('breakers.get', "A breaker's state and history", BreakerDetail), ...target } },
    ({ admin, params, query }) => admin.breakers.get(params.name, query),
  );
  app.get(
    '/v1/breakers/:name/holds',
    {
      schema: {
        ...answers('breakers.holds', 'List the subjects that an operator holds', PageOf(HeldSubject)),
        params: Named,
        querystring: PageQuery,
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
        querystring: PageQuery,
      },
    },
    ({ admin, params, query }) => admin.breakers.subjects(params.name, query),
  );
  for (const { action, body, summary } of ACTIONS) {
    app.post(
      `/v1/breakers/:name/${action}`,
      { schema: { ...answers(`breakers.${action}`, summary, BreakerChange), ...target, body } },
      ({ admin, params, query, body }) => admin.breakers[action](params.name, { ...body, ...query }),
    );
  }
}
