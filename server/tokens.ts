// Reads the server's tokens, from a variable or from a file. auth.ts checks requests against them.
import { readFileSync, statSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { ConfigError } from '../client/core/errors.js';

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
const MAX_FILE_BYTES = 1024 * 1024;

/** One `name:role:secret`, and where it stands, such as "line 3". */
interface TokenText {
  text: string;
  place: string;
}

/** Trims a setting, and drops the quotes around it. A Docker env file and cmd.exe both keep them in the value. */
export function unquote(text: string): string {
  const trimmed = text.trim();
  return /^("[^"]*"|'[^']*')$/.test(trimmed) ? trimmed.slice(1, -1).trim() : trimmed;
}

const splitEntries = (list: string): string[] => list.split(/[,\n]/).map(unquote).filter(Boolean);

/** Reads `name:role:secret,...`, and throws at a bad entry. */
export function parseTokens(list: string): Token[] {
  const { tokens, problems } = parseEntries(
    splitEntries(list).map((text, index) => ({ text, place: `entry ${index + 1}` })),
  );
  if (problems[0]) throw new ConfigError('SWITCHGEAR_TOKENS', problems[0]);
  return tokens;
}

function parseEntries(entries: TokenText[]): TokenList {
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
  return secretProblem(secret) ?? { name, role, secret };
}

export function secretProblem(secret: string): string | undefined {
  if (!VISIBLE_ASCII.test(secret)) return 'has a secret with a space or a character outside ASCII';
  if (secret.length < MIN_SECRET_LENGTH) {
    return `has a secret of under ${MIN_SECRET_LENGTH} characters: make one with \`openssl rand -hex 24\``;
  }
  return undefined;
}

/**
 * Gives only the tokens that the file holds now, so no mistake in it can keep a removed token alive.
 * Problems leave out the path, since someone may have put the tokens themselves in its variable.
 */
export function readTokensFile(path: string): TokenList {
  let bytes: Buffer;
  try {
    const stats = statSync(path);
    if (!stats.isFile() || stats.size > MAX_FILE_BYTES) return unusable('must be a regular file of at most 1 MiB');
    bytes = readFileSync(path);
  } catch (error) {
    return unusable(`cannot be read (${(error as NodeJS.ErrnoException).code})`);
  }
  // Windows programs may start a file with a byte order mark, and Windows PowerShell writes UTF-16.
  const lines = legacyHookDecode(bytes, 'utf-8').split(/\r\n?|\n/);
  const entries = lines.flatMap((line, index) =>
    splitEntries(listOn(line)).map((text) => ({ text, place: `line ${index + 1}` })),
  );
  return entries.length > 0 ? parseEntries(entries) : unusable('must hold at least one name:role:secret');
}

function unusable(problem: string): TokenList {
  return { tokens: [], problems: [problem] };
}

/** Drops a comment, and what a copy from `.env` or cmd.exe's `echo "..."` would add to a name and a secret. */
function listOn(line: string): string {
  const withoutComment = line.replace(/(^|\s)#.*/, '').trim();
  return unquote(withoutComment.replace(/^(export +)?SWITCHGEAR_TOKENS=/, ''));
}
