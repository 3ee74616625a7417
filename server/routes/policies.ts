import type { TSchema } from '@sinclair/typebox';
import type { PolicyKind } from '../../client/core/events.js';
import { ChangeBody, ListQuery, PageOf, PatchBody } from '../admin/schemas.js';
import { answers, Named, NoQuery, type Routes } from './common.js';

/** The routes that are the same for every kind: its list, and its patch. */
export function policyRoutes(app: Routes, kind: PolicyKind, Item: TSchema, Detail: TSchema): void {
  const group = `${kind}s` as const;
  const config = { params: Named, querystring: NoQuery };

  app.get(
    `/v1/${group}`,
    { schema: { ...answers(`${group}.list`, `List the ${group}`, PageOf(Item)), querystring: ListQuery } },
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
