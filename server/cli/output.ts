// What goes to standard output and standard error.
import { Failure, token } from './api.js';
import { inert, Line, type Part } from './terminal.js';

/** Hiding anything shorter would garble ordinary words. */
const MIN_SECRET_LENGTH = 8;

export interface OutputFlags {
  json?: boolean;
}

export function print(lines: readonly Part[]): void {
  process.stdout.write(lines.map((line) => `${Line.of(line).printable}\n`).join(''));
}

/** The server's answer as it came under `--json`, and otherwise the view of it. */
export function show<Answer>(flags: OutputFlags, answer: Answer, view: (answer: Answer) => Part[]): void {
  print(flags.json ? JSON.stringify(answer, null, 2).split('\n') : view(answer));
}

/** Writes to standard error. Messages quote what was typed, and people type their token in odd places. */
export function say(...lines: (string | undefined)[]): void {
  const hide = (line: string): string =>
    token().length < MIN_SECRET_LENGTH ? line : line.replaceAll(token(), '[token]');
  for (const line of lines) if (line !== undefined) process.stderr.write(`${inert(hide(line))}\n`);
}

export function report(error: unknown, flags: OutputFlags): void {
  const failure = error instanceof Failure ? error : new Failure('FAILED', (error as Error).message);
  const { code, message, fix, details } = failure;
  if (flags.json) say(JSON.stringify({ error: { code, message, ...details, fix } }));
  else say(`error: ${message}`, fix);
  process.exitCode = 1;
}
