import type { ServerResponse } from 'node:http';
import type { FastifyInstance } from 'fastify';
import { SwitchgearError } from '../client/core/errors.js';
import type { Switchgear } from '../client/gear.js';
import { type Admin, createAdmin } from './admin/index.js';
import type { Token, TokenSet } from './tokens.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Who sent the request. Absent on routes that are open to all. */
    caller: Pick<Token, 'name' | 'role'>;
    /** Acts in the caller's name. */
    admin: Admin;
  }
}

/** Every route of the scope needs a token, and every one that is not a read needs an operator's. */
export function requireTokens(scope: FastifyInstance, gear: Switchgear, tokens: TokenSet): void {
  // An event stream would otherwise outlive its token. A change under way is left to report its result.
  const openReads = new Set<ServerResponse>();
  tokens.onReplace(() => {
    for (const response of openReads) if (!tokens.find(response.req.headers.authorization)) response.destroy();
  });
  scope.decorateRequest('caller');
  scope.decorateRequest('admin');
  scope.addHook('onRequest', async (request, reply) => {
    reply.header('cache-control', 'no-store');
    const token = tokens.find(request.headers.authorization);
    if (!token) throw new SwitchgearError('UNAUTHORIZED', 'Send a valid token, as Authorization: Bearer <secret>');
    const { name, role } = token;
    request.caller = { name, role };
    if (role !== 'operator' && request.method !== 'GET' && request.method !== 'HEAD') {
      throw new SwitchgearError('FORBIDDEN', "This is a viewer's token, and a change needs an operator's");
    }
    if (request.method === 'GET') openReads.add(reply.raw.once('close', () => openReads.delete(reply.raw)));
    request.admin = createAdmin(gear, { actor: name });
  });
}
