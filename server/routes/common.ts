import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox';
import { type TSchema, Type } from '@sinclair/typebox';
import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import { Strict } from '../../client/core/options.js';
import { ErrorBody } from '../admin/schemas.js';

/** A Fastify instance whose handlers are typed by their schemas. */
export type Routes = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  TypeBoxTypeProvider
>;

export const Named = Type.Object({ name: Type.String({ description: 'Percent-encoded' }) });
export const NoQuery = Strict({});
export const OptionalSubject = Strict({ subject: Type.Optional(Type.String()) });

/** The part of a route's schema that says what it does and what it answers. */
export function answers<Schema extends TSchema>(
  operationId: string,
  summary: string,
  schema: Schema,
): { operationId: string; summary: string; response: { 200: Schema } } {
  return { operationId, summary, response: { 200: schema, ...{ default: ErrorBody } } };
}
