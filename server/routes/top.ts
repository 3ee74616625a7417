import { TopQuery, TopSubjects } from '../admin/schemas.js';
import { answers, Named, type Routes } from './common.js';

export function topRoutes(app: Routes): void {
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
