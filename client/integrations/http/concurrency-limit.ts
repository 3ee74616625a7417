// `concurrencyLimit` in no framework's terms: it gets a request a bulkhead's permit. The framework's code releases it.

import { Type } from '@sinclair/typebox';
import type { AcquireOptions, SubjectBulkhead } from '../../bulkhead/types.js';
import { ConfigError } from '../../core/errors.js';
import { CallbackSchema, Strict } from '../../core/options.js';
import type { CallResult } from '../../core/policy.js';
import { hasMethod, validate } from '../../core/validate.js';
import { type HttpAnswer, rejectionFor } from './answers.js';
import { type FromRequest, PassedRequests } from './requests.js';

/** The part of a bulkhead that `concurrencyLimit` uses. */
export type PermitSource = Pick<SubjectBulkhead, 'acquire' | 'execute'>;

/** The options of `concurrencyLimit` in every framework. */
export interface CommonConcurrencyLimitOptions<Request, Context> {
  /** A bulkhead, or a function that picks one for the request, such as `bulkhead.for(customer)`. */
  bulkhead: PermitSource | FromRequest<Request, Context, PermitSource>;
  /** For a fair bulkhead: a higher priority is served first. Default 0. */
  priority?: number | FromRequest<Request, Context, number | undefined> | undefined;
  /** For a fair bulkhead: whose request it is. Requests without a tenant count as one tenant. */
  tenant?: FromRequest<Request, Context, AcquireOptions['tenant'] | null> | undefined;
  /** Lets a request through without a permit. */
  skip?: FromRequest<Request, Context, boolean> | undefined;
}

/** Ends a permit. An adaptive cap judges the handler's result as it does any guarded function's. */
type Release = (result: CallResult) => void;

type RequestAdmission =
  | { outcome: 'admitted'; release: Release }
  | { outcome: 'skipped' }
  | { outcome: 'rejected'; answer: HttpAnswer }
  /** The client left while it waited. */
  | { outcome: 'abandoned' };

const OptionsSchema = Strict({
  bulkhead: Type.Unknown(),
  priority: Type.Optional(Type.Unknown()),
  tenant: Type.Optional(CallbackSchema),
  skip: Type.Optional(CallbackSchema),
});

function checkBulkhead(bulkhead: PermitSource): PermitSource {
  if (hasMethod(bulkhead, 'acquire')) return bulkhead;
  throw new ConfigError('bulkhead', 'must be a bulkhead from gear.bulkhead(), or a function that gives one');
}

/** Takes a permit by `execute`, since only that shows the bulkhead a result. The call lasts until the release. */
function hold(bulkhead: PermitSource, options: AcquireOptions): Promise<Release> {
  return new Promise((grant, refuse) => {
    const untilReleased = (): Promise<unknown> =>
      new Promise((resolve, reject) =>
        grant((result) => ('error' in result ? reject(result.error) : resolve(result.value))),
      );
    bulkhead.execute(untilReleased, options).catch(refuse);
  });
}

/** Gives a function that waits for a request's permit, until `gone` says that the client has left. */
export function concurrencyLimiter<Request extends object, Context>(
  options: CommonConcurrencyLimitOptions<Request, Context>,
): (request: Request, context: Context, gone: AbortSignal) => Promise<RequestAdmission> {
  validate(OptionsSchema, options);
  const { bulkhead, priority, tenant, skip } = options;
  if (typeof bulkhead !== 'function') checkBulkhead(bulkhead);
  if (priority !== undefined && typeof priority !== 'function' && !Number.isFinite(priority)) {
    throw new ConfigError('priority', 'must be a finite number, or a function that gives one');
  }

  async function claimOf(request: Request, context: Context): Promise<AcquireOptions> {
    const name = await tenant?.(request, context);
    return {
      priority: typeof priority === 'function' ? await priority(request, context) : priority,
      // A header that is missing or empty names no tenant.
      tenant: name === null || name === '' ? undefined : name,
    };
  }

  const passed = new PassedRequests();
  return async (request, context, gone) => {
    if (passed.has(request)) return { outcome: 'skipped' };
    if (skip !== undefined && (await skip(request, context))) return { outcome: 'skipped' };
    try {
      const source = typeof bulkhead === 'function' ? checkBulkhead(await bulkhead(request, context)) : bulkhead;
      const claim = priority === undefined && tenant === undefined ? undefined : await claimOf(request, context);
      const end = await hold(source, { ...claim, signal: gone });
      const release: Release = (result) => {
        passed.delete(request);
        end(result);
      };
      passed.add(request);
      if (!gone.aborted) return { outcome: 'admitted', release };
      release({ error: gone.reason });
    } catch (error) {
      if (!gone.aborted || error !== gone.reason) return { outcome: 'rejected', answer: rejectionFor(error) };
    }
    return { outcome: 'abandoned' };
  };
}
