// Finds the HTTP request and response behind a route or a GraphQL resolver, and answers refusals there as exceptions.

import type { ServerResponse } from 'node:http';
import { type ArgumentsHost, Catch, type ExceptionFilter, HttpException } from '@nestjs/common';
import { BaseExceptionFilter, type HttpAdapterHost } from '@nestjs/core';
import { errorAnswer, type HeaderFields, type HttpAnswer, JSON_TYPE } from '../http/answers.js';

/** Express's response or Fastify's reply. Middleware on Fastify has Node's own response, which has no `header`. */
type PlatformResponse = ServerResponse & { raw?: ServerResponse; header?(name: string, value: string): unknown };

/** Nest's GraphQL drivers all set `req`. Over WebSocket it is no request of Express or Fastify, and has no `ip`. */
interface GraphqlContext {
  req?: { res?: PlatformResponse };
  reply?: PlatformResponse;
}

export const isGraphql = (host: ArgumentsHost): boolean => host.getType<string>() === 'graphql';

/** A resolver's arguments end with the context and the field's `info`. */
const graphqlContext = (host: ArgumentsHost): GraphqlContext | undefined => host.getArgs().at(-2);

/** Whether a resolver is for a field of another's result, and not for a query, mutation or subscription. */
export const isNestedField = (host: ArgumentsHost): boolean => host.getArgs().at(-1)?.path?.prev !== undefined;

/** The HTTP request behind a route or a resolver. A message or a WebSocket has none. */
export function requestOf<Request>(host: ArgumentsHost): Request | undefined {
  if (host.getType() === 'http') return host.switchToHttp().getRequest();
  const request = isGraphql(host) ? graphqlContext(host)?.req : undefined;
  return request && 'ip' in request ? (request as Request) : undefined;
}

function responseOf(host: ArgumentsHost): PlatformResponse | undefined {
  if (!isGraphql(host)) return host.switchToHttp().getResponse();
  const context = graphqlContext(host);
  return context?.req?.res ?? context?.reply;
}

export function rawResponse(host: ArgumentsHost): ServerResponse | undefined {
  const response = responseOf(host);
  return response?.raw ?? response;
}

export function setHeaders(host: ArgumentsHost, headers: HeaderFields): void {
  const response = responseOf(host);
  if (response === undefined || rawResponse(host)?.headersSent) return;
  for (const [name, value] of Object.entries(headers)) {
    if (response.header) response.header(name, value);
    else response.setHeader(name, value);
  }
}

/** An `HttpException` has no headers, so they are set on the response. The route may have set another type. */
export function exceptionFor({ status, headers, body }: HttpAnswer, host: ArgumentsHost, cause?: Error): HttpException {
  const response = JSON.parse(body);
  const { code, message } = response.error;
  const exception = Object.assign(new HttpException(response, status, { cause }), { message });
  if (!isGraphql(host)) {
    setHeaders(host, { ...headers, 'Content-Type': JSON_TYPE });
    return exception;
  }
  // Other fields of the request may have run, so the refusal belongs to this field and not to the response.
  const retryAfter = headers['Retry-After'];
  return Object.assign(exception, {
    extensions: { code, status, ...(retryAfter && { retryAfter: Number(retryAfter) }) },
  });
}

/**
 * For a filter that catches everything. Turns a refusal or a timeout into its `HttpException`, and sets `Retry-After`.
 * Any other error is returned as it is.
 */
export function toHttpException<Thrown>(error: Thrown, host: ArgumentsHost): Thrown | HttpException {
  const answer = host.getType() === 'http' || isGraphql(host) ? errorAnswer(error) : undefined;
  return answer === undefined ? error : exceptionFor(answer, host, error as Error);
}

/** Answers the refusals and timeouts that the application throws. */
export class RefusalFilter implements ExceptionFilter {
  readonly #adapterHost: HttpAdapterHost;

  constructor(adapterHost: HttpAdapterHost) {
    this.#adapterHost = adapterHost;
  }

  catch(error: unknown, host: ArgumentsHost): void {
    if (isGraphql(host)) throw toHttpException(error, host);
    // With no result, Nest handles the error as usual. A throw would leave a microservice's caller unanswered.
    if (host.getType() !== 'http') return;
    new BaseExceptionFilter(this.#adapterHost.httpAdapter).catch(toHttpException(error, host), host);
  }
}

/** Nest picks a filter by `instanceof`, and a refusal may be the cause of an error of any class. */
class Answerable {}
Object.defineProperty(Answerable, Symbol.hasInstance, { value: (error: unknown) => errorAnswer(error) !== undefined });
Catch(Answerable)(RefusalFilter);
