import { readFileSync, statSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { parseEntries, splitEntries, type TokenList } from './tokens.js';
import { unquote } from './unquote.js';

const MAX_BYTES = 1024 * 1024;
const POLL_MS = 500;

/**
 * Gives only the tokens that the file holds now, so no mistake in it can keep a removed token alive.
 * Problems leave out the path, since someone may have put the tokens themselves in its variable.
 */
export function readTokensFile(path: string): TokenList {
  let bytes: Buffer;
  try {
    const stats = statSync(path);
    if (!stats.isFile() || stats.size > MAX_BYTES) return unusable('must be a regular file of at most 1 MiB');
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

/**
 * Calls `onChange` when the file changes, and on SIGHUP. Returns the function that stops it.
 * It polls, since a file watcher loses a file that is replaced, as editors and Kubernetes do.
 */
export function watchTokensFile(path: string, initial: TokenList, onChange: (list: TokenList) => void): () => void {
  let handled = initial;
  let previous = initial;
  const handle = (list: TokenList): void => {
    handled = list;
    onChange(list);
  };
  const poll = setInterval(() => {
    const list = readTokensFile(path);
    // A file that is being written may end in half a secret, so a change must be read twice.
    if (isDeepStrictEqual(list, previous) && !isDeepStrictEqual(list, handled)) handle(list);
    previous = list;
  }, POLL_MS).unref();
  // This stays in place, since without a listener SIGHUP would kill a server that is draining.
  process.on('SIGHUP', () => handle(readTokensFile(path)));
  return () => clearInterval(poll);
}
