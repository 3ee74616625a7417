import { type Command, InvalidArgumentError } from 'commander';
import type { BreakerDetail, BreakerSubject, BusySubjects, TopSubjects } from '../../admin/schemas.js';
import { call, list, pathOf } from '../api.js';
import { type Flags, kindArgument, parseCount, reading } from '../input.js';
import { show } from '../output.js';
import { subjectTable } from '../views/breakers.js';
import { busySubjectTable } from '../views/bulkheads.js';
import { topTable } from '../views/limiters.js';

const OUTCOMES = ['refused', 'allowed', 'shadowRefused'];
const TOP_ROWS = 20;

interface FindFlags extends Flags {
  limit?: number;
  by?: string;
}

function parseOutcome(typed: string): string {
  const outcome = OUTCOMES.find((known) => known.toLowerCase() === typed.toLowerCase().replace(/[-_ ]/g, ''));
  if (!outcome) throw new InvalidArgumentError('It must be refused, allowed or shadow-refused.');
  return outcome;
}

async function showTop(name: string, { by, limit = TOP_ROWS, ...flags }: FindFlags): Promise<void> {
  const top = await call<TopSubjects>('GET', pathOf('limiter', name, 'top'), { query: { by, limit } });
  show(flags, top, () => topTable(name, top));
}

async function showSubjects(kind: string, name: string, flags: FindFlags): Promise<void> {
  if (kind === 'limiter') return showTop(name, flags);
  const path = pathOf(kind, name, 'subjects');
  const { limit } = flags;
  if (kind === 'bulkhead')
    return show(flags, await call<BusySubjects>('GET', path, { query: { limit } }), busySubjectTable);
  const [page, breaker] = await Promise.all([
    list<BreakerSubject>(path, {}, limit),
    call<BreakerDetail>('GET', pathOf(kind, name)),
  ]);
  show(flags, page, () => subjectTable(breaker, page));
}

/** The commands that find a subject whose name the operator does not know. */
export function addFinders(program: Command): void {
  reading(program, 'subjects', "list a breaker's open or held subjects, or a bulkhead's busiest")
    .addArgument(kindArgument('<kind>'))
    .argument('<name>')
    .option('-n, --limit <count>', 'the most subjects to show', parseCount)
    .action(showSubjects);
  reading(program, 'top <limiter>', 'list the subjects refused most in the last five minutes')
    .option('--by <count>', 'refused (the default), allowed or shadow-refused', parseOutcome)
    .option('-n, --limit <count>', `the most subjects to show (default: ${TOP_ROWS})`, parseCount)
    .action(showTop);
}
