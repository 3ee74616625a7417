// Writes a script call as the bytes that go to Redis.
import { Command } from 'ioredis';
import type { Script } from './call.js';

const TEXT_REPLY = { replyEncoding: 'utf8' } as const;
const BINARY_REPLY = { replyEncoding: null };

/** An `EVAL` or `EVALSHA`. ioredis would copy and measure each argument, which costs more than the rest of a take. */
export class ScriptCommand extends Command {
  readonly #wire: Buffer;

  /**
   * @param keys Each as `bulk` gives it. They are ASCII, since users' text in a key is percent-encoded.
   * @param bytes The script's first argument, with a character for each byte.
   * @param json Its second. A script that takes none has its calls among the bytes, and replies in bytes too.
   */
  constructor(
    { script, withSource }: { script: Script; withSource: boolean },
    keyCount: number,
    keys: string,
    bytes: string,
    json: string | undefined,
  ) {
    super(withSource ? 'eval' : 'evalsha', undefined, json === undefined ? BINARY_REPLY : TEXT_REPLY);
    // Tracing tools record these. The keys are left out, since they name the application's users.
    this.args = [script.sha];
    const head = bulk(this.name) + bulk(withSource ? utf8(script.source) : script.sha) + bulk(`${keyCount}`);
    const tail = json === undefined ? '' : bulk(utf8(json));
    const count = keyCount + (json === undefined ? 4 : 5);
    this.#wire = Buffer.from(`*${count}${head}${keys}${bulk(bytes)}${tail}\r\n`, 'latin1');
  }

  override toWritable(): Buffer {
    return this.#wire;
  }
}

const isAscii = (text: string): boolean => Buffer.byteLength(text) === text.length;

/** Text in UTF-8, with a character for each byte. */
export const utf8 = (text: string): string => (isAscii(text) ? text : Buffer.from(text).toString('latin1'));

/** The end of one part of a command and the start of the next, by the next one's length. */
const SEPARATORS = Array.from({ length: 256 }, (_, length) => `\r\n$${length}\r\n`);

export const bulk = (bytes: string): string => (SEPARATORS[bytes.length] ?? `\r\n$${bytes.length}\r\n`) + bytes;

/** Little-endian, as Lua's `struct` reads them, with a character for each byte. */
export const int16 = (value: number): string => String.fromCharCode(value & 255, (value >> 8) & 255);

export const int32 = (value: number): string =>
  String.fromCharCode(value & 255, (value >> 8) & 255, (value >> 16) & 255, (value >> 24) & 255);

export function int48(value: number): string {
  const high = Math.floor(value / 2 ** 32);
  return int32(value) + int16(high);
}
