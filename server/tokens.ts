import { createHash, timingSafeEqual } from 'node:crypto';
import { ConfigError } from '../client/core/errors.js';
import { unquote } from './unquote.js';

export interface Token {
  name: string;
  role: 'viewer' | 'operator';
  secret: string;
}

/** The good entries of a list, and what is wrong with the others. */
export interface TokenList {
  tokens: Token[];
  /** Each gives an entry's place and none of its text, since any part may be a secret. */
  problems: string[];
}

/** What an Authorization header can carry unharmed. */
const VISIBLE_ASCII = /^[!-~]+$/;
const MIN_SECRET_LENGTH = 16;
const MAX_PROBLEMS = 10;

/** One `name:role:secret`, and where it stands, such as "line 3". */
interface Entry {
  text: string;
  place: string;
}

export const splitEntries = (list: string): string[] => list.split(/[,\n]/).map(unquote).filter(Boolean);

/** Reads `name:role:secret,...`, and throws at a bad entry. */
export function parseTokens(list: string): Token[] {
  const { tokens, problems } = parseEntries(
    splitEntries(list).map((text, index) => ({ text, place: `entry ${index + 1}` })),
  );
  if (problems[0]) throw new ConfigError('SWITCHGEAR_TOKENS', problems[0]);
  return tokens;
}

export function parseEntries(entries: Entry[]): TokenList {
  const bySecret = new Map<string, Token>();
  const problems: string[] = [];
  for (const { text, place } of entries) {
    const parsed = parseEntry(text);
    if (typeof parsed === 'string') problems.push(`${place} ${parsed}`);
    else if (bySecret.has(parsed.secret)) problems.push(`${place} has the same secret as an earlier one`);
    else bySecret.set(parsed.secret, parsed);
  }
  const hidden = problems.splice(MAX_PROBLEMS).length;
  if (hidden > 0) problems.push(`${hidden} more entries are bad`);
  return { tokens: [...bySecret.values()], problems };
}

/** The token, or else what is wrong with it. */
function parseEntry(text: string): Token | string {
  if (text.includes('\ufffd') || text.includes('\0')) return 'is not readable text: save the file as UTF-8';
  const [first = '', second = '', ...rest] = text.split(':');
  const [name, role, secret] = [unquote(first), unquote(second).toLowerCase(), unquote(rest.join(':'))];
  if (name === '' || secret === '') return 'must be name:role:secret';
  if (/^["']/.test(name)) return 'has a quote that is not closed';
  if (name.length > 128) return 'has a name of over 128 characters';
  if (role !== 'viewer' && role !== 'operator') return 'must have the role viewer or operator';
  if (!VISIBLE_ASCII.test(secret)) return 'has a secret with a space or a character outside ASCII';
  if (secret.length < MIN_SECRET_LENGTH) {
    return `has a secret of under ${MIN_SECRET_LENGTH} characters: make one with \`openssl rand -hex 24\``;
  }
  return { name, role, secret };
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
