import { AuditQuery, AuditRecord, Identity, ListQuery, PageOf, PipelineInfo, ReplicaList } from '../admin/schemas.js';
import type { TokenSet } from '../tokens.js';
import { answers, NoQuery, type Routes } from './common.js';

export function fleetRoutes(app: Routes, namespace: string, tokens: TokenSet): void {
  app.get(
    '/v1/whoami',
    { schema: { ...answers('whoami', "The token's name and role", Identity), querystring: NoQuery } },
    ({ caller }) => ({ ...caller, namespace, tokenProblems: tokens.problems }),
  );
  app.get(
    '/v1/replicas',
    { schema: { ...answers('replicas', 'Who is live, and on which revision', ReplicaList), querystring: NoQuery } },
    ({ admin }) => admin.replicas(),
  );
  app.get(
    '/v1/pipelines',
    { schema: { ...answers('pipelines', 'List the named pipelines', PageOf(PipelineInfo)), querystring: ListQuery } },
    ({ admin, query }) => admin.pipelines(query),
  );
  app.get(
    '/v1/audit',
    {
      schema: {
        ...answers('audit', 'Who did what and why, newest first', PageOf(AuditRecord)),
        querystring: AuditQuery,
      },
    },
    ({ admin, query }) => admin.audit(query),
  );
}
