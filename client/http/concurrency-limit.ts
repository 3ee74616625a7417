import { Type } from '@sinclair/typebox';
import { ConfigError } from '../core/errors.js';
import { Strict } from '../core/schema.js';
import { validate } from '../core/validate.js';
import { CallbackSchema } from '../policies/recovery.js';
import type { Answer } from './answers.js';
import { type FromRequest, hasMethod, rejectionFor } from './options.js';

/** The part of a bulkhead that `concurrencyLimit` uses. */
export interface PermitSource {
  acquire(options: { signal: AbortSignal }): Promise<{ release(): unknown }>;
}

/** The options of `concurrencyLimit` in every framework. */
export interface CommonConcurrencyLimitOptions<Request, Context> {
  /** A bulkhead, or a function that picks one for the request, such as `bulkhead.for(customer)`. */
  bulkhead: PermitSource | FromRequest<Request, Context, PermitSource>;
  /** Lets a request through without a permit. */
  skip?: FromRequest<Request, Context, boolean> | undefined;
}

export type Admission =
  | { outcome: 'admitted'; release(): void }
  | { outcome: 'skipped' }
  | { outcome: 'rejected'; answer: Answer }
  /** The client left while it waited. */
  | { outcome: 'abandoned' };

const OptionsSchema = Strict({ bulkhead: Type.Unknown(), skip: Type.Optional(CallbackSchema) });

function checkBulkhead(bulkhead: PermitSource): PermitSource {
  if (hasMethod(bulkhead, 'acquire')) return bulkhead;
  throw new ConfigError('bulkhead', 'must be a bulkhead from gear.bulkhead(), or a function that gives one');
}

/** Gives a function that waits for a request's permit, until `gone` says that the client has left. */
export function concurrencyLimiter<Request, Context>(
  options: CommonConcurrencyLimitOptions<Request, Context>,
): (request: Request, context: Context, gone: AbortSignal) => Promise<Admission> {
  validate(OptionsSchema, options);
  const { bulkhead, skip } = options;
  if (typeof bulkhead !== 'function') checkBulkhead(bulkhead);

  return async (request, context, gone) => {
    if (skip !== undefined && (await skip(request, context))) return { outcome: 'skipped' };
    try {
      const source = typeof bulkhead === 'function' ? checkBulkhead(await bulkhead(request, context)) : bulkhead;
      const permit = await source.acquire({ signal: gone });
      if (!gone.aborted) return { outcome: 'admitted', release: () => void permit.release() };
      permit.release();
    } catch (error) {
      if (!gone.aborted || error !== gone.reason) return { outcome: 'rejected', answer: rejectionFor(error) };
    }
    return { outcome: 'abandoned' };
  };
}
