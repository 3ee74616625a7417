// The sidecar's own answers, for the routes that Fastify does not serve.
import type { ServerResponse } from 'node:http';
import { type HttpAnswer, JSON_TYPE } from '../../client/integrations/http/answers.js';

/** On every answer by which the sidecar itself says no, with the error's code. An upstream's 429 or 503 lacks it. */
export const REFUSAL_HEADER = 'Switchgear-Refusal';

export function errorOf(status: number, code: string, message: string, details?: object): HttpAnswer {
  return { status, headers: {}, body: JSON.stringify({ error: { code, message, ...details } }) };
}

export function refusalHeaders({ headers, body }: HttpAnswer): HttpAnswer['headers'] {
  return { ...headers, [REFUSAL_HEADER]: JSON.parse(body).error.code };
}

export function refuse(response: ServerResponse, answer: HttpAnswer): void {
  const content = { 'Content-Type': JSON_TYPE, 'Content-Length': Buffer.byteLength(answer.body) };
  response.writeHead(answer.status, { ...refusalHeaders(answer), ...content }).end(answer.body);
}
