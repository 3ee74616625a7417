// Decides who sent a request, and whether their role allows it.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type { FastifyInstance } from 'fastify';
import { SwitchgearError } from '../client/core/errors.js';
import type { Switchgear } from '../client/gear.js';
import { type Admin, createAdmin } from './admin/index.js';
import type { Token } from './tokens.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** Who sent the request. Absent on routes that are open to all. */
    caller: Pick<Token, 'name' | 'role'>;
    /** Acts in the caller's name. */
    admin: Admin;
  }
}

const digest = (secret: string): Buffer => createHash('sha256').update(secret).digest();

/** The tokens that the server accepts. They can be replaced while it runs. */
export class TokenSet {
  /** What is wrong with the tokens file. */
  problems: string[] = [];
  #known: { token: Token; hash: Buffer }[] = [];
  readonly #listeners: (() => void)[] = [];

  constructor(tokens: readonly Token[]) {
    this.replace(tokens);
  }

  replace(tokens: readonly Token[], problems: string[] = []): void {
    this.problems = problems;
    this.#known = tokens.map((token) => ({ token, hash: digest(token.secret) }));
    for (const listener of this.#listeners) listener();
  }

  onReplace(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Finds the token in an Authorization header. Digests have one length and all are compared, so timing tells nothing. */
  find(header: string | undefined): Token | undefined {
    const secret = /^Bearer +(\S+)$/i.exec(header ?? '')?.[1];
    if (secret === undefined) return undefined;
    const offered = digest(secret);
    return this.#known.filter(({ hash }) => timingSafeEqual(hash, offered))[0]?.token;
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
