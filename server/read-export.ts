// Reads an export file as editors and shells save it. The server and the CLI both use this.
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { SwitchgearError } from '../client/core/errors.js';

export const MAX_EXPORT_BYTES = 64 * 1024 * 1024;
/** How many characters Node quotes before an unexpected token. */
const EXCERPT_MARGIN = 10;

/** The JSON in a saved export. Windows tools add a byte order mark, and PowerShell's `>` writes UTF-16. */
export function readExport(bytes: Uint8Array): unknown {
  let text: string;
  try {
    text = new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new SwitchgearError('BAD_REQUEST', 'The export is not UTF-8 or UTF-16 text: save it as UTF-8');
  }
  if (text.trim() === '') throw new SwitchgearError('BAD_REQUEST', 'The export is empty');
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new SwitchgearError(
      'BAD_REQUEST',
      `The export is not valid JSON: ${withLine((error as Error).message, text)}`,
    );
  }
}

/** Node places a syntax error by its position, which no editor shows, or by quoting the text around it. */
function withLine(message: string, text: string): string {
  const onLine = (position: number): string => ` on line ${text.slice(0, position).split('\n').length}`;
  const [, cause, token = '', cut, excerpt = ''] = /^(Unexpected token '(.)'), (\.{3})?"(.*)"/s.exec(message) ?? [];
  if (cause) return cause + onLine(text.indexOf(excerpt) + (cut ? EXCERPT_MARGIN : excerpt.indexOf(token)));
  return message.replace(/(?: in JSON)? at position (\d+).*/, (_, position) => onLine(Number(position)));
}
