// The commands that show limiters, and their heaviest subjects.
import { type Command, InvalidArgumentError } from 'commander';
import type { LimiterInfo, TopSubjects } from '../../admin/schemas.js';
import { number } from '../../describe/format.js';
import { BANNED, coverageText, noTopSubjectText, rulesText } from '../../describe/limiter.js';
import { statusOf } from '../../describe/policy.js';
import { call, pathOf } from '../api.js';
import { type Flags, parseCount, reading } from '../input.js';
import { show } from '../output.js';
import { addBrowse, badge, headline, notesOf, policyDetail, stateOf } from '../policy.js';
import { type Line, type Part, sections, shellWord, table, timestamp } from '../terminal.js';

const OUTCOMES = ['refused', 'allowed', 'shadowRefused'];
const TOP_ROWS = 20;

export function limiterTable(limiters: readonly LimiterInfo[]): Line[] {
  return table(limiters, {
    LIMITER: ({ name }) => name,
    STATE: stateOf,
    RULES: rulesText,
    REPLICAS: ({ replicas }) => number(replicas),
    ALLOWED: ({ counters }) => number(counters.allowed ?? 0),
    REFUSED: ({ counters }) => number(counters.refused ?? 0),
    'WOULD REFUSE': ({ counters }) => (counters.shadowRefused ? number(counters.shadowRefused) : null),
    NOTES: (limiter) => notesOf(limiter),
  });
}

function limiterDetail(limiter: LimiterInfo): Part[] {
  const summary = headline({ kind: 'limiter', name: limiter.name }, statusOf(limiter, timestamp), notesOf(limiter));
  const plans = table(Object.entries(limiter.plans), {
    PLAN: ([plan]) => plan,
    ALLOWS: ([, rules]) => rulesText({ rules }),
  });
  return sections([...summary, `It allows ${rulesText(limiter)}`], plans, policyDetail(limiter));
}

function topTable(name: string, top: TopSubjects): Part[] {
  const rows = table(top.items, {
    SUBJECT: ({ subject }) => subject,
    ALLOWED: ({ allowed }) => number(allowed),
    REFUSED: ({ refused }) => number(refused),
    'WOULD REFUSE': ({ shadowRefused }) => shadowRefused > 0 && number(shadowRefused),
    STATE: ({ banned }) => banned && badge(BANNED),
  });
  if (rows.length === 0) return [noTopSubjectText(top), coverageText(top)];
  return sections(rows, [coverageText(top), `For one subject: switchgear usage ${shellWord(name)} <subject>`]);
}

function parseOutcome(typed: string): string {
  const outcome = OUTCOMES.find((known) => known.toLowerCase() === typed.toLowerCase().replace(/[-_ ]/g, ''));
  if (!outcome) throw new InvalidArgumentError('It must be refused, allowed or shadow-refused.');
  return outcome;
}

export async function showTop(name: string, flags: Flags & { by?: string; limit?: number }): Promise<void> {
  const query = { by: flags.by, limit: flags.limit ?? TOP_ROWS };
  show(flags, await call<TopSubjects>('GET', pathOf('limiter', name, 'top'), { query }), (top) => topTable(name, top));
}

export function addLimiters(program: Command): void {
  addBrowse(program, 'limiter', limiterTable, limiterDetail);
  reading(program, 'top <limiter>', 'list the subjects refused most in the last five minutes')
    .option('--by <count>', 'refused (the default), allowed or shadow-refused', parseOutcome)
    .option('-n, --limit <count>', `the most subjects to show (default: ${TOP_ROWS})`, parseCount)
    .action(showTop);
}
