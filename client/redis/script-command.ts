// Writes a script call as the bytes that go to Redis.
import { Command } from 'ioredis';

const TEXT_REPLY = { replyEncoding: 'utf8' } as const;
const BINARY_REPLY = { replyEncoding: null };

/** An `EVAL` or `EVALSHA`. ioredis would copy and measure each argument, which costs more than the rest of a take. */
export class ScriptCommand extends Command {
  /**
   * @param args The script, the number of keys, and the keys.
   * @param bytes The script's first argument, with a character for each byte.
   * @param json Its second. A script that takes none has its calls among the bytes, and replies in bytes too.
   */
  constructor(
    name: 'eval' | 'evalsha',
    args: string[],
    private readonly bytes: string,
    private readonly json: string | undefined,
  ) {
    super(name, undefined, json === undefined ? BINARY_REPLY : TEXT_REPLY);
    this.args = args;
  }

  override toWritable(): Buffer {
    const args = this.args as string[];
    let head = '';
    for (const arg of args) head += bulk(arg);
    if (!isAscii(head)) head = args.map((arg) => bulk(utf8(arg))).join('');
    const tail = this.json === undefined ? '' : bulk(utf8(this.json));
    const count = args.length + (this.json === undefined ? 2 : 3);
    return Buffer.from(`*${count}${bulk(this.name)}${head}${bulk(this.bytes)}${tail}\r\n`, 'latin1');
  }
}

const isAscii = (text: string): boolean => Buffer.byteLength(text) === text.length;

/** Text in UTF-8, with a character for each byte. */
export const utf8 = (text: string): string => (isAscii(text) ? text : Buffer.from(text).toString('latin1'));

/** The end of one part of a command and the start of the next, by the next one's length. */
const SEPARATORS = Array.from({ length: 256 }, (_, length) => `\r\n$${length}\r\n`);

const bulk = (bytes: string): string => (SEPARATORS[bytes.length] ?? `\r\n$${bytes.length}\r\n`) + bytes;

/** Little-endian, as Lua's `struct` reads them, with a character for each byte. */
export const int16 = (value: number): string => String.fromCharCode(value & 255, (value >> 8) & 255);

export const int32 = (value: number): string =>
  String.fromCharCode(value & 255, (value >> 8) & 255, (value >> 16) & 255, (value >> 24) & 255);

export function int48(value: number): string {
  const high = Math.floor(value / 2 ** 32);
  return int32(value) + int16(high);
}
