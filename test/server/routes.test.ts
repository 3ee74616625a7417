import { Value } from '@sinclair/typebox/value';
import { describe, expect, test } from 'vitest';
import * as schemas from '../../server/admin/schemas.js';
import { allowConcurrentTests } from '../support/concurrent.js';
import { sharedStores } from '../support/gear.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

allowConcurrentTests();

const { PageOf, BreakerInfo, BreakerDetail, LimiterInfo, BulkheadInfo, BulkheadDetail, Usage } = schemas;
const AWKWARD = '<b>"a/b"</b> ?#%&+;\n\u001b[31m\u2028é{}';

describe.concurrent.each(sharedStores)('on $name', (store) => {
  test.each([
    ['markup, quotes, newlines and escapes', AWKWARD],
    ['128 characters of four bytes', '😀'.repeat(128)],
  ])('every route does its job and keeps to its schema, with text holding %s', async (_, name) => {
    const { request, bulkhead, limiter } = await setUp({ redis: await store.url(), name });
    const [permit] = await Promise.all([bulkhead.acquire(), limiter.take(name)]);
    const [subject, reason] = [name, name];
    const [B, L, H] = ['breakers', 'limiters', 'bulkheads'].map((group) => `/v1/${group}/${encodeURIComponent(name)}`);
    const S = `?${new URLSearchParams({ subject })}`;
    const limits = { default: { limit: 9 } };

    const steps = [
      ['GET', '/v1/breakers?limit=1', undefined, PageOf(BreakerInfo), { items: [{ name, state: 'closed' }] }],
      ['POST', `${B}/trip`, { reason }, BreakerDetail, { state: 'open', hold: { reason, by: 'alice' } }],
      ['POST', `${B}/bypass${S}`, { forMs: 60_000 }, BreakerDetail, { subject, hold: { type: 'bypass' } }],
      ['GET', `${B}/holds`, undefined, PageOf(schemas.HeldSubject), { items: [{ subject }] }],
      ['GET', B, undefined, BreakerDetail, { state: 'open', history: [{ reason }] }],
      ['POST', `${B}/reset`, undefined, BreakerDetail, { state: 'closed', hold: null }],
      ['PATCH', `${B}/config`, { options: { openMs: 5 } }, BreakerDetail, { options: { openMs: 5 } }],
      ['DELETE', `${B}/config`, undefined, BreakerDetail, { patch: null }],
      ['GET', '/v1/limiters', undefined, PageOf(LimiterInfo), { items: [{ name }], nextCursor: null }],
      ['GET', `${L}/usage${S}`, undefined, Usage, { subject, remaining: 4 }],
      ['DELETE', `${L}/usage${S}`, { reason }, Usage, { remaining: 5 }],
      ['PUT', `${L}/override${S}`, { limits }, Usage, { limit: 9 }],
      ['PUT', `${L}/ban${S}`, { reason }, Usage, { allowed: false, ban: { reason } }],
      [
        'GET',
        `${L}/overrides`,
        undefined,
        PageOf(schemas.SubjectControls),
        { items: [{ subject, override: { limits } }] },
      ],
      ['DELETE', `${L}/override${S}`, undefined, Usage, { override: null }],
      ['DELETE', `${L}/ban${S}`, undefined, Usage, { allowed: true, ban: null }],
      ['PATCH', `${L}/config`, { options: { limit: 6 }, reason }, LimiterInfo, { patch: { fields: [{ reason }] } }],
      ['GET', L, undefined, LimiterInfo, { options: { limit: 6 }, rules: { default: { limit: 6 } } }],
      ['DELETE', `${L}/config`, undefined, LimiterInfo, { options: { limit: 5 } }],
      ['GET', '/v1/bulkheads', undefined, PageOf(BulkheadInfo), { items: [{ name, active: 1, queued: 0 }] }],
      ['GET', H, undefined, BulkheadDetail, { permits: [{ id: permit.id }] }],
      ['GET', H + S, undefined, BulkheadDetail, { subject, active: 0 }],
      ['DELETE', `${H}/permits/${permit.id}`, undefined, BulkheadDetail, { active: 0, permits: [] }],
      ['PATCH', `${H}/config`, { options: { maxConcurrent: 3 } }, BulkheadDetail, { maxConcurrent: 3 }],
      ['DELETE', `${H}/config`, { reason }, BulkheadDetail, { maxConcurrent: 1 }],
      ['GET', '/v1/replicas', undefined, schemas.ReplicaList, { items: [{ policies: 3 }], revision: 6 }],
      ['GET', '/v1/pipelines', undefined, PageOf(schemas.PipelineInfo), { items: [] }],
      [
        'GET',
        '/v1/audit?limit=1',
        undefined,
        PageOf(schemas.AuditRecord),
        { items: [{ id: 15, name, reason, actor: 'alice' }] },
      ],
    ] as const;
    for (const [method, path, body, schema, expected] of steps) {
      const response = await request(method, path, { body });
      expect(response, `${method} ${path}`).toMatchObject({ status: 200, body: expected });
      expect([...Value.Errors(schema, response.body)], `${method} ${path}`).toEqual([]);
    }
  });
});

test.concurrent('a plan is assigned, listed and cleared, and a change that was not expected is a 409', async () => {
  const { request, gear } = await setUp();
  gear.limiter('paid', { ...FIVE_A_MINUTE, plans: { pro: { default: { limit: 50 } } } });
  await gear.ready();
  const [plan, override] = ['plan', 'override'].map((route) => `/v1/limiters/paid/${route}?subject=u`);
  const limits = { default: { limit: 9 } };
  const conflict = [409, { error: { code: 'CONFLICT' } }];
  for (const [method, path, body, status, expected] of [
    ['PUT', plan, { plan: 'gold' }, 400, { error: { field: 'plan' } }],
    ['PUT', plan, { plan: 'pro', expectedAssignment: null }, 200, { plan: 'pro', limit: 50 }],
    [
      'GET',
      '/v1/limiters/paid/overrides?type=assignments',
      undefined,
      200,
      { items: [{ assignment: { by: 'alice' } }] },
    ],
    ['DELETE', plan, { expectedAssignment: null }, ...conflict],
    ['DELETE', plan, undefined, 200, { plan: null, limit: 5 }],
    ['PUT', override, { limits, expectedOverride: null }, 200, { limit: 9 }],
    ['PUT', override, { limits, expectedOverride: null }, ...conflict],
    [
      'PATCH',
      '/v1/limiters/paid/config',
      { options: { plans: { pro: { limit: 7 } } } },
      200,
      { plans: { pro: { default: { limit: 7 } } } },
    ],
  ]) {
    expect(await request(method, path, { body }), `${method} ${path}`).toMatchObject({ status, body: expected });
  }
});

test.concurrent('a body is understood however it is labelled, or left out', async () => {
  const { url, operatorToken } = await setUp();
  const json = '{"reason":"why"}';
  for (const [type, body, reason] of [
    [undefined, undefined, null],
    ['application/json', '', null],
    ['application/json; charset=utf-8', json, 'why'],
    ['application/x-www-form-urlencoded', json, 'why'],
    ['text/plain', json, 'why'],
    [undefined, Buffer.from(json), 'why'],
  ] as const) {
    const headers = { authorization: `bearer ${operatorToken}`, ...(type && { 'content-type': type }) };
    const response = await fetch(`${url}/v1/breakers/payments/trip`, { method: 'POST', headers, body });
    expect(await response.json(), type).toMatchObject({ hold: { reason } });
  }
});

test.concurrent('a bad request says what is wrong, and changes nothing', async () => {
  const { request, url, operatorToken } = await setUp();
  const trip = '/v1/breakers/payments/trip';
  const invalid = (field: string) => [400, { code: 'INVALID_CONFIG', field }] as const;
  for (const [method, path, body, status, error] of [
    ['POST', trip, { forMS: 5 }, ...invalid('forMS')],
    ['POST', trip, { forMs: '5' }, ...invalid('forMs')],
    ['POST', trip, { subject: 'a' }, ...invalid('subject')],
    ['POST', trip, [], ...invalid('body')],
    ['POST', `${trip}?subjct=a`, undefined, ...invalid('subjct')],
    ['POST', `${trip}?subject=`, undefined, ...invalid('subject')],
    ['POST', `${trip}?subject=a&subject=b`, undefined, ...invalid('subject')],
    ['POST', `/v1/breakers/${'x'.repeat(129)}/trip`, undefined, ...invalid('name')],
    ['PUT', '/v1/limiters/payments/ban', undefined, ...invalid('subject')],
    ['PUT', '/v1/limiters/payments/override?subject=u', { limits: { day: { limit: 1 } } }, ...invalid('limits.day')],
    ['PATCH', '/v1/limiters/payments/config', undefined, ...invalid('options')],
    ['PATCH', '/v1/limiters/payments/config?subject=u', { options: { limit: 1 } }, ...invalid('subject')],
    ['PATCH', '/v1/limiters/payments/config', { options: { limit: -1 } }, ...invalid('options.limit')],
    ['GET', '/v1/breakers?limit=many', undefined, ...invalid('limit')],
    ['GET', '/v1/breakers/%ff', undefined, 400, { code: 'BAD_REQUEST' }],
    ['POST', trip, { reason: 'x'.repeat(65_536) }, 413, { code: 'PAYLOAD_TOO_LARGE' }],
    ['POST', '/v1/breakers/payment/trip', undefined, 404, { code: 'NOT_FOUND', suggestions: ['payments'] }],
    ['GET', trip, undefined, 404, { code: 'NOT_FOUND' }],
  ] as const) {
    expect(await request(method, path, { body }), `${method} ${path}`).toMatchObject({ status, body: { error } });
  }
  const headers = { authorization: `Bearer ${operatorToken}` };
  const broken = await fetch(url + trip, { method: 'POST', headers, body: '{reason: why}' });
  expect(await broken.json()).toEqual({ error: { code: 'BAD_REQUEST', message: 'The body is not valid JSON' } });
  expect((await request('GET', '/v1/audit')).body.items).toEqual([]);
});
