import { ConfigError } from '../../core/errors.js';
import { type Answer, errorAnswer, NO_SUBJECT } from './answers.js';

/** Computes an option from a request. `context` is Fastify's reply, Express's response, or Hono's context. */
export type FromRequest<Request, Context, Value> = (request: Request, context: Context) => Value | PromiseLike<Value>;

export function hasMethod(value: unknown, method: string): boolean {
  return typeof Object(value)[method] === 'function';
}

/** Answers what a policy threw on a request's way in. An unusable subject is the client's fault, not a bug. */
export function rejectionFor(error: unknown): Answer {
  if (error instanceof ConfigError && ['subject', 'member', 'tenant'].includes(error.field)) return NO_SUBJECT;
  const answer = errorAnswer(error);
  if (answer === undefined) throw error;
  return answer;
}
