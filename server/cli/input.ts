// The flags and arguments that commands share, and how what was typed is read.
import { Argument, type Command, InvalidArgumentError, Option } from 'commander';
import { breakerKind } from '../../client/breaker/options.js';
import { bulkheadKind } from '../../client/bulkhead/options.js';
import { limiterKind } from '../../client/limiter/options.js';
import { span } from '../describe/format.js';
import { nest, readNumber } from '../describe/settings.js';
import { KINDS } from '../describe/status.js';
import { readTerm, remainingMs, type Term } from '../describe/until.js';
import { Failure } from './api.js';
import { type OutputFlags, say } from './output.js';
import { quoted, timestamp } from './terminal.js';

const OPTION_NAMES = [breakerKind, limiterKind, bulkheadKind].flatMap(({ optionNames = [] }) => optionNames);

export interface Flags extends OutputFlags {
  reason?: string;
  for?: Term;
  forever?: boolean;
  subject?: string;
  member?: string;
  prefix?: string;
}

export function reading(program: Command, usage: string, description: string): Command {
  return program.command(usage).description(description).option('--json', 'print JSON, for scripts');
}

export function changing(program: Command, usage: string, description: string): Command {
  return reading(program, usage, description)
    .option('-r, --reason <text>', 'why, for the audit log')
    .hook('preAction', (command) => sayEnd(command.opts()));
}

/** Shows how a typed end was understood, before the change is sent. */
function sayEnd({ for: term, json }: Flags): void {
  if (!term || !('endsAt' in term) || json) return;
  const { endsAt } = term;
  const local = new Date(endsAt).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'long' });
  say(`Until ${local} (${timestamp(endsAt)}), which is in ${span(endsAt - Date.now())}.`);
}

/** `readTerm`, with the kind of error that Commander reports as a mistake in an argument. */
function parseTerm(typed: string): Term {
  try {
    return readTerm(typed, Date.now());
  } catch (error) {
    throw new InvalidArgumentError((error as Error).message);
  }
}

export function forOption(): Option {
  return new Option(
    '--until, --for <time>',
    'how long it lasts (90s, "2 days"), or its end (18:00, "15 Jan")',
  ).argParser(parseTerm);
}

export function prefixOption(): Option {
  return new Option('--prefix <text>', 'only the subjects that start with this');
}

export function subjectOption(): Option {
  return new Option('--subject <subject>', "one host's or customer's, rather than the policy's own");
}

export function kindArgument(usage: string): Argument {
  return new Argument(usage, KINDS.join(', ')).argParser((typed) => {
    const kind = KINDS.find((known) => known === typed.toLowerCase().replace(/s$/, ''));
    if (!kind) throw new InvalidArgumentError(`It must be one of ${KINDS.join(', ')}.`);
    return kind;
  });
}

export function parseCount(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number, at least 1.');
  return Number(text);
}

export function bodyOf({ reason, for: term }: Flags): object {
  return { reason, forMs: term && remainingMs(term, Date.now()) };
}

/** A dotted path, and its value: `null` takes it out of a patch. */
export type Edit = [path: string, value: number | boolean | null];

/** Reads `option=value`. */
export function parseEdit(typed: string): Edit {
  const [, path, text] = /^\s*(.+?)\s*=\s*([^=]+?)\s*$/s.exec(typed) ?? [];
  if (!path || !text) throw new Failure('USAGE', `${quoted(typed)} is not option=value`, 'Write it like limit=100.');
  if (/^(true|false)$/i.test(text)) return [path, text.toLowerCase() === 'true'];
  try {
    return [path, readNumber(path, text)];
  } catch (error) {
    checkOptionName(path);
    throw new Failure('USAGE', path === 'shadow' ? 'shadow must be true or false' : (error as Error).message);
  }
}

/** For a value that cannot be sent. Its option may be the real mistake, and the server would never get to say so. */
function checkOptionName(path: string): void {
  const option = path.slice(path.lastIndexOf('.') + 1);
  if (OPTION_NAMES.includes(option) || option.endsWith('Ms')) return;
  const meant = OPTION_NAMES.find((name) => option && name.toLowerCase().startsWith(option.toLowerCase()));
  throw new Failure('USAGE', `${quoted(option)} is not a known option`, meant && `Did you mean ${meant}?`);
}

/** A limiter's path in full. `day.limit` and `rules.day.limit` are both of the rule named `day`. */
export function rulePath(path: string): string {
  return path.includes('.') && !/^rules\..+\./s.test(path) ? `rules.${path}` : path;
}

/** The edits as nested options. The name of a rule, or of one of `plans`, may itself hold dots. */
export function optionsOf(edits: readonly Edit[], plans: string[] = []): Record<string, unknown> {
  const longestFirst = plans.toSorted((a, b) => b.length - a.length);
  function stepsOf(path: string): string[] {
    const plan = longestFirst.find((name) => `${path}.`.startsWith(`plans.${name}.`));
    if (plan === undefined) return /^(rules)\.(.+)\.([^.]+)$/s.exec(path)?.slice(1) ?? path.split('.');
    const ruleAndOption = path.slice(`plans.${plan}.`.length).split(/\.(?=[^.]+$)/s);
    return ['plans', plan, ...ruleAndOption.filter(Boolean)];
  }
  return nest(edits.map(([path, value]) => [stepsOf(path), value]));
}
