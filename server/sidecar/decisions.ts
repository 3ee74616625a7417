// `/v1`: the SDK's calls over HTTP, for work that is not HTTP itself. A body holds `subject` and the call's options.
import { randomUUID } from 'node:crypto';
import { type TProperties, type TSchema, Type } from '@sinclair/typebox';
import type { FastifyInstance, FastifyReply } from 'fastify';
import type { BreakerPolicy } from '../../client/breaker/options.js';
import type { BulkheadPolicy } from '../../client/bulkhead/options.js';
import { RuleName, Strict } from '../../client/core/options.js';
import { type Runtime, runtimeOf } from '../../client/fleet/runtime.js';
import { type BreakerPermit, type BulkheadPermit, OverloadedError, type TakeOptions } from '../../client/index.js';
import { errorAnswer, type HttpAnswer, JSON_TYPE } from '../../client/integrations/http/answers.js';
import { NotFoundError } from '../admin/errors.js';
import { Nullable } from '../admin/schemas.js';
import { readInput, sendError } from '../http.js';
import { answers, type Routes } from '../routes/openapi.js';
import { errorOf, refusalHeaders } from './answers.js';
import { findNamed, OUTCOMES, type PermitEnd, type Sidecar } from './state.js';

// The SDK checks bounds and rule names. These schemas say what a body may hold.

/** JSON rounds a larger number, so two subjects would become one. */
const Subject = Type.Union([
  Type.String(),
  Type.Integer({ minimum: Number.MIN_SAFE_INTEGER, maximum: Number.MAX_SAFE_INTEGER }),
]);
const Cost = Type.Union([Type.Integer(), Type.Record(RuleName, Type.Integer())]);

const peekFields = {
  subject: Subject,
  cost: Type.Optional(Cost),
  plan: Type.Optional(Type.String()),
  limits: Type.Optional(Type.Record(RuleName, Type.Object({}, { additionalProperties: true }))),
  member: Type.Optional(Subject),
};
const takeFields = {
  ...peekFields,
  maxWaitMs: Type.Optional(Type.Integer()),
  settle: Type.Optional(Type.Boolean({ description: 'Ask for a receipt, to correct the cost later' })),
};
const bulkheadFields = {
  subject: Type.Optional(Subject),
  plan: Type.Optional(Type.String({ description: "With a subject: the plan that sets that subject's cap" })),
  maxConcurrent: Type.Optional(Type.Integer({ description: "With a subject: that subject's cap" })),
  priority: Type.Optional(Type.Number()),
  tenant: Type.Optional(Subject),
};

const figures = {
  limit: Type.Integer(),
  remaining: Type.Integer(),
  retryAfterMs: Nullable(Type.Integer()),
  resetAfterMs: Type.Integer(),
};
const decisionFields = {
  allowed: Type.Boolean(),
  ...figures,
  rule: Type.String(),
  rules: Type.Record(RuleName, Type.Object({ ...figures, windowMs: Type.Integer() })),
  reason: Nullable(Type.String()),
  degraded: Type.Boolean(),
};
const receipt = Type.Optional(Nullable(Type.String({ description: 'With settle: true. null after a refusal' })));
const leaseMs = Type.Integer({ description: 'Renew or release the permit within this time' });
const permitFields = { permit: Type.String(), leaseMs, degraded: Type.Boolean() };

const ENDS: Record<PermitEnd, string> = {
  expired: 'its lease ran out',
  revoked: 'an operator revoked it',
  'max-hold': 'it was held for too long',
  released: 'it was released already',
  closed: 'the sidecar is stopping',
  unknown: 'this sidecar did not give it, or it ended long ago',
};

/** The options of a route whose path has one parameter. */
function route<Param extends string, Body extends TProperties>(
  param: Param,
  [operationId, summary]: [string, string],
  body: Body,
  answer: TProperties,
) {
  const params = Type.Object({ [param]: Type.String() } as Record<Param, ReturnType<typeof Type.String>>);
  return { schema: { ...answers(operationId, summary, Type.Object(answer) as TSchema), params, body: Strict(body) } };
}

export function decisionRoutes(scope: FastifyInstance, sidecar: Sidecar): void {
  readInput(scope);
  // Python's None and Go's nil arrive as null, and mean an option that is not given.
  scope.addHook('preValidation', async (request) => {
    request.body = Object.fromEntries(Object.entries(request.body ?? {}).filter(([, value]) => value !== null));
  });
  scope.setErrorHandler((error: Error, request, reply) => {
    if (error.name === 'AbortError') return void reply.hijack();
    const refusal = errorAnswer(error);
    return refusal ? void sendAnswer(reply, refusal) : sendError(error, request, reply);
  });
  limiterRoutes(scope, sidecar);
  permitRoutes(scope, sidecar);
}

function limiterRoutes(app: Routes, sidecar: Sidecar): void {
  const { receipts } = sidecar;
  const limiterNamed = (name: string) => findNamed('limiter', name, sidecar.declared.limiters);

  const charges = [
    ['take', 'Charge a subject, if it is within its limit', {}],
    ['reserve', "Charge now for a subject's next free slot", { delayMs: Type.Integer() }],
  ] as const;
  for (const [call, summary, more] of charges) {
    const options = route('name', [call, summary], takeFields, { ...decisionFields, ...more, receipt });
    app.post(`/v1/limiters/:name/${call}`, options, async ({ params, body }, reply) => {
      const limiter = limiterNamed(params.name);
      const { subject, settle, ...given } = body;
      const waits = call === 'take' && given.maxWaitMs;
      const decision = await limiter[call](subject, {
        ...given,
        ...(waits && { signal: hangUpOf(reply) }),
      } as TakeOptions);
      if (!settle) return decision;
      if (!decision.allowed) return { ...decision, receipt: null };
      const id = randomUUID();
      receipts.set(id, (cost) => limiter.settle(decision, cost));
      return { ...decision, receipt: id };
    });
  }

  app.post(
    '/v1/limiters/:name/peek',
    route('name', ['peek', 'What a take would answer, with nothing spent'], peekFields, decisionFields),
    ({ params, body: { subject, ...options } }) => limiterNamed(params.name).peek(subject, options as TakeOptions),
  );

  app.post(
    '/v1/receipts/:receipt/settle',
    route('receipt', ['settle', 'Correct the cost of a take or a reservation'], { cost: Cost }, {}),
    async ({ params, body }) => {
      const settle = receipts.peek(params.receipt);
      if (settle === undefined) {
        throw new NotFoundError("such receipt: it was settled already, is too old, or is another sidecar's");
      }
      // A bad cost throws, and leaves the receipt to be used again.
      await settle(body.cost);
      receipts.delete(params.receipt);
      return {};
    },
  );
}

function permitRoutes(app: Routes, sidecar: Sidecar): void {
  const { permits } = sidecar;
  // A lease follows the settings in force, with any operator's patch.
  const { registry } = runtimeOf(sidecar.gear) as Runtime;

  async function grant<Permit extends BreakerPermit | BulkheadPermit>(
    name: string,
    reply: FastifyReply,
    acquire: (signal: AbortSignal) => Promise<Permit>,
    readLeaseMs: () => number,
  ): Promise<object> {
    if (sidecar.isStopping) throw new OverloadedError(name);
    const signal = hangUpOf(reply);
    const { id, permit, leaseMs } = await permits.hold(name, () => acquire(signal), readLeaseMs);
    if (signal.aborted) await permits.release(id, 'ignore');
    return { permit: id, leaseMs, degraded: permit.degraded, ...('probe' in permit && { probe: permit.probe }) };
  }

  app.post(
    '/v1/breakers/:name/acquire',
    route(
      'name',
      ['acquireBreaker', 'Get permission to make one call'],
      { subject: Type.Optional(Subject) },
      { ...permitFields, probe: Type.Boolean() },
    ),
    ({ params: { name }, body: { subject } }, reply) => {
      const breaker = findNamed('breaker', name, sidecar.declared.breakers);
      const circuit = subject === undefined ? breaker : breaker.for(subject);
      const policy = registry.find('breaker', name) as BreakerPolicy;
      return grant(
        name,
        reply,
        (signal) => circuit.acquire({ signal }),
        () => policy.settings.rules.probeTimeoutMs,
      );
    },
  );

  app.post(
    '/v1/bulkheads/:name/acquire',
    route('name', ['acquireBulkhead', 'Wait for a permit'], bulkheadFields, permitFields),
    ({ params: { name }, body: { subject, priority, tenant, ...cap } }, reply) => {
      const bulkhead = findNamed('bulkhead', name, sidecar.declared.bulkheads);
      // A cap without a subject is refused, as a missing subject.
      const isWhole = subject === undefined && Object.keys(cap).length === 0;
      const semaphore = isWhole ? bulkhead : bulkhead.for(subject as string, cap);
      const policy = registry.find('bulkhead', name) as BulkheadPolicy;
      return grant(
        name,
        reply,
        (signal) => semaphore.acquire({ signal, priority, tenant }),
        () => policy.settings.leaseMs,
      );
    },
  );

  app.post(
    '/v1/permits/:permit/renew',
    route('permit', ['renew', "Start a permit's lease again"], {}, { leaseMs }),
    ({ params }, reply) => {
      const renewed = permits.renew(params.permit);
      return typeof renewed === 'number' ? { leaseMs: renewed } : sendAnswer(reply, notHeld(renewed));
    },
  );

  const outcome = Type.Optional(Type.Union(OUTCOMES.map((each) => Type.Literal(each))));
  app.post(
    '/v1/permits/:permit/release',
    route('permit', ['release', "Give a permit back. A breaker's needs the call's outcome"], { outcome }, {}),
    async ({ params, body }, reply) => {
      const end = await permits.release(params.permit, body.outcome);
      return end === undefined ? {} : sendAnswer(reply, notHeld(end));
    },
  );
}

const notHeld = (reason: PermitEnd): HttpAnswer =>
  errorOf(404, 'NOT_FOUND', `The permit is not held: ${ENDS[reason]}`, { reason });

function sendAnswer(reply: FastifyReply, answer: HttpAnswer): FastifyReply {
  return reply.code(answer.status).headers(refusalHeaders(answer)).type(JSON_TYPE).send(answer.body);
}

/** Aborts if the caller hangs up before it is answered. */
function hangUpOf({ raw: response }: FastifyReply): AbortSignal {
  const controller = new AbortController();
  if (response.destroyed) controller.abort();
  else response.once('close', () => response.writableEnded || controller.abort());
  return controller.signal;
}
