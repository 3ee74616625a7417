import { createHash, timingSafeEqual } from 'node:crypto';
import { ConfigError } from '../client/core/errors.js';

export interface Token {
  name: string;
  role: 'viewer' | 'operator';
  secret: string;
}

const SETTING = 'SWITCHGEAR_TOKENS';
/** What an Authorization header can carry unharmed. */
const VISIBLE_ASCII = /^[!-~]+$/;

/** Reads `name:role:secret,...`. Errors give an entry's place and none of its text, since any part may be a secret. */
export function parseTokens(text: string): Token[] {
  const entries = text.split(/[,\n]/).filter((entry) => entry.trim() !== '');
  const secrets = new Set<string>();
  return entries.map((entry, index) => {
    const invalid = (problem: string): ConfigError => new ConfigError(SETTING, `entry ${index + 1} ${problem}`);
    const [first = '', second = '', ...rest] = entry.split(':');
    const [name, role, secret] = [first.trim(), second.trim().toLowerCase(), rest.join(':').trim()];
    if (name === '' || secret === '') throw invalid('must be name:role:secret');
    if (name.length > 128) throw invalid('has a name of over 128 characters');
    if (role !== 'viewer' && role !== 'operator') throw invalid('must have the role viewer or operator');
    if (!VISIBLE_ASCII.test(secret)) throw invalid('has a secret with a space or a character outside ASCII');
    if (secrets.has(secret)) throw invalid('has the same secret as an earlier one');
    secrets.add(secret);
    return { name, role, secret };
  });
}

const digest = (secret: string): Buffer => createHash('sha256').update(secret).digest();

/** Finds the token in an Authorization header. Digests have one length and all are compared, so timing tells nothing. */
export function tokenFinder(tokens: readonly Token[]): (header: string | undefined) => Token | undefined {
  const known = tokens.map((token) => ({ token, hash: digest(token.secret) }));
  return (header) => {
    const secret = /^Bearer +(\S+)$/i.exec(header ?? '')?.[1];
    if (secret === undefined) return undefined;
    const offered = digest(secret);
    return known.filter(({ hash }) => timingSafeEqual(hash, offered))[0]?.token;
  };
}
