// The routes about the server itself, and about the fleet as a whole.
import { Type } from '@sinclair/typebox';
import { SwitchgearError } from '../../client/core/errors.js';
import type { Switchgear } from '../../client/gear.js';
import { adminContextOf, checkReady } from '../admin/context.js';
import {
  AuditQuery,
  AuditRecord,
  Identity,
  ListQuery,
  NoFields,
  Outage,
  OutageQuery,
  PageOf,
  PipelineInfo,
  ReplicaList,
} from '../admin/schemas.js';
import type { TokenSet } from '../auth.js';
import { answers, type Routes } from './openapi.js';

const Healthy = Type.Object({ status: Type.Literal('ok') });
const HEALTHY = { status: 'ok' } as const;

/** These need no token. */
export function healthRoutes(app: Routes, gear: Switchgear): void {
  const context = adminContextOf(gear);

  app.get(
    '/healthz',
    { schema: { ...answers('healthz', 'The process is alive', Healthy), security: [] } },
    () => HEALTHY,
  );
  app.get('/readyz', { schema: { ...answers('readyz', 'Redis takes writes', Healthy), security: [] } }, async () => {
    // Anyone may ask, so the cause stays in the log.
    await checkReady(context).catch(() => {
      throw new SwitchgearError('STORE_UNAVAILABLE', 'Redis is unavailable');
    });
    return HEALTHY;
  });
}

export function fleetRoutes(app: Routes, namespace: string, tokens: TokenSet): void {
  app.get(
    '/v1/whoami',
    { schema: { ...answers('whoami', "The token's name and role", Identity), querystring: NoFields } },
    ({ caller }) => ({ ...caller, namespace, tokenProblems: tokens.problems }),
  );
  app.get(
    '/v1/replicas',
    { schema: { ...answers('replicas', 'Who is live, and on which revision', ReplicaList), querystring: NoFields } },
    ({ admin }) => admin.replicas(),
  );
  app.get(
    '/v1/pipelines',
    { schema: { ...answers('pipelines', 'List the named pipelines', PageOf(PipelineInfo)), querystring: ListQuery } },
    ({ admin, query }) => admin.pipelines(query),
  );
  app.get(
    '/v1/outages',
    { schema: { ...answers('outages', "Breakers' outages, newest first", PageOf(Outage)), querystring: OutageQuery } },
    ({ admin, query }) => admin.outages(query),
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
