// `rateLimit` in no framework's terms: it charges a request, and remembers the decision for the response's headers.

import { Type } from '@sinclair/typebox';
import { ConfigError } from '../../core/errors.js';
import { CallbackSchema, Strict } from '../../core/options.js';
import { checkSubject, hasMethod, validate } from '../../core/validate.js';
import { receiptOf } from '../../limiter/decision.js';
import type { Cost, Decision, Limiter, PeekOptions, Subject } from '../../limiter/types.js';
import { type HeaderFields, type HttpAnswer, refusalAnswer, rejectionFor } from './answers.js';
import { type Charge, DIALECTS, type HeaderDialect, rateLimitHeaders } from './headers.js';
import { type Addressing, byAddress, type FromRequest, PassedRequests } from './requests.js';

/** What a header or query field may turn out to be. Anything but one valid subject is answered with a 400. */
export type FoundSubject = Subject | readonly string[] | null | undefined;

/** The options of `rateLimit` in every framework. */
export interface CommonRateLimitOptions<Request, Context, Response = Context> {
  limiter: Limiter;
  /** Whose usage the request counts against. */
  subject?: FromRequest<Request, Context, FoundSubject> | undefined;
  /** The member of the subject that `perMember` rules count. */
  member?: FromRequest<Request, Context, FoundSubject> | undefined;
  /** Default 1. */
  cost?: Cost | FromRequest<Request, Context, Cost | undefined> | undefined;
  /** One of the limiter's `plans`. A callback gives `null` or `undefined` for none. */
  plan?: string | FromRequest<Request, Context, string | null | undefined> | undefined;
  /** Limits for this request, by rule name. They lie on top of the plan. */
  limits?: PeekOptions['limits'] | FromRequest<Request, Context, PeekOptions['limits']>;
  /** Lets a request through uncounted. */
  skip?: FromRequest<Request, Context, boolean> | undefined;
  /** Asked once the request has been answered. If it says no, the charge is refunded. A client that left stays charged. */
  countIf?: FromRequest<Request, Response, boolean> | undefined;
  /** Which rate-limit headers to send. Default: all, or none under `shadow`. A refusal has `Retry-After` regardless. */
  headers?: boolean | HeaderDialect | readonly HeaderDialect[] | undefined;
  /** Called with each refused request. If it sends no response before it settles, the standard one is sent. */
  onRefused?: ((request: Request, context: Context, decision: Decision) => unknown) | undefined;
}

/** Why a request goes no further. There is no decision when the limiter could not be asked. */
interface Rejection {
  answer: HttpAnswer;
  decision?: Decision;
}

/** Puts a response to `countIf`, and refunds the request if it does not count. It never rejects. */
export type Review<Response> = (response: Response) => Promise<void>;

/**
 * Charges a request, and resolves to nothing if it may go on.
 * With `countIf`, `onCharged` is handed a review, to call when the request has been answered.
 */
export type RequestCharger<Request, Context, Response> = (
  request: Request,
  context: Context,
  onCharged: (review: Review<Response>) => void,
) => Promise<Rejection | undefined>;

const OptionsSchema = Strict({
  limiter: Type.Unknown(),
  subject: Type.Optional(CallbackSchema),
  member: Type.Optional(CallbackSchema),
  cost: Type.Optional(Type.Union([Type.Integer({ minimum: 0 }), Type.Object({}), CallbackSchema])),
  plan: Type.Optional(Type.Union([Type.String(), CallbackSchema])),
  limits: Type.Optional(Type.Union([Type.Object({}), CallbackSchema])),
  skip: Type.Optional(CallbackSchema),
  countIf: Type.Optional(CallbackSchema),
  headers: Type.Optional(Type.Unknown()),
  onRefused: Type.Optional(CallbackSchema),
});
const DialectsSchema = Type.Array(Type.Union(DIALECTS.map((dialect) => Type.Literal(dialect))));

/** What each `rateLimit` on a request's way decided. It is kept on the request: a WeakMap slows garbage collection. */
const CHARGES = Symbol.for('switchgear.charges');
type Charged = { [CHARGES]?: Charge[] };

/** The decision that `limiter` took for this request in `rateLimit`, for `settle` or to show what is left. */
export function decisionOf(request: object, limiter: Limiter): Decision | undefined {
  return (request as Charged)[CHARGES]?.findLast((charge) => charge.limiter === limiter)?.decision;
}

export function headersOf(request: object): HeaderFields {
  return rateLimitHeaders((request as Charged)[CHARGES] ?? []);
}

/** A `Request` that is handled a second time keeps its later charge, in the place of the first. */
function record(request: Charged, charge: Charge): void {
  request[CHARGES] ??= [];
  const charges = request[CHARGES];
  const earlier = charges.findIndex(({ source }) => source === charge.source);
  charges[earlier < 0 ? charges.length : earlier] = charge;
}

/** Whether only `shadow` was deciding. A patch can turn it on or off at any time, and a ban refuses under it too. */
function isShadowed(decision: Decision): boolean {
  return decision.allowed && receiptOf(decision)?.policy.settings.shadow === true;
}

/** A request stays charged if `isCounted` throws. Its response has been made, so the error can only be logged. */
async function refundUnless(isCounted: () => unknown, limiter: Limiter, decision: Decision): Promise<void> {
  try {
    if (!(await isCounted())) await limiter.settle(decision, 0);
  } catch (err) {
    const { events } = receiptOf(decision)?.policy.runtime ?? {};
    events?.log('error', { err, limiter: limiter.name }, 'countIf or its refund failed, so the request stays charged');
  }
}

/** With `passed` as `null`, the same request is charged each time that it comes. */
export function rateLimiter<Request extends object, Context, Response = Context>(
  options: CommonRateLimitOptions<Request, Context, Response>,
  addressing?: Addressing<Request>,
  passed: PassedRequests | null = new PassedRequests(),
): RequestCharger<Request, Context, Response> {
  validate(OptionsSchema, options);
  const { limiter, member, cost, plan, limits, skip, countIf, headers = true } = options;
  if (!hasMethod(limiter, 'take')) throw new ConfigError('limiter', 'must be a limiter from gear.limiter()');
  const subject = options.subject ?? byAddress(limiter, addressing);
  const dialects = headers === true ? DIALECTS : validate(DialectsSchema, [headers || []].flat(), 'headers');

  const source = {};
  return async (request, context, onCharged) => {
    if (passed?.has(request)) return undefined;
    if (skip !== undefined && (await skip(request, context))) return undefined;
    let decision: Decision;
    try {
      decision = await limiter.take(checkSubject(await subject(request, context)), {
        member: member && checkSubject(await member(request, context), 'member'),
        cost: typeof cost === 'function' ? await cost(request, context) : cost,
        plan: typeof plan === 'function' ? ((await plan(request, context)) ?? undefined) : plan,
        limits: typeof limits === 'function' ? await limits(request, context) : limits,
      });
    } catch (error) {
      return { answer: rejectionFor(error) };
    }
    // Clients that read the headers slow down, which a shadow limiter must not make them do.
    const isSilent = options.headers === undefined && isShadowed(decision);
    record(request, { source, limiter, decision, dialects: isSilent ? [] : dialects, atMs: Date.now() });
    if (decision.allowed) {
      passed?.add(request);
      if (countIf) onCharged((response) => refundUnless(() => countIf(request, response), limiter, decision));
      return undefined;
    }
    const code = decision.reason === 'store-unavailable' ? 'STORE_UNAVAILABLE' : 'RATE_LIMITED';
    return { answer: refusalAnswer({ code, retryAfterMs: decision.retryAfterMs }), decision };
  };
}
