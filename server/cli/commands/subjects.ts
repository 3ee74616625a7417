import type { Command } from 'commander';
import type { SubjectControls, Usage } from '../../admin/schemas.js';
import { call, list, pathOf } from '../api.js';
import { roughly } from '../duration.js';
import {
  bodyOf,
  changing,
  type Flags,
  forOption,
  nest,
  parseSetting,
  reading,
  rulePath,
  type Setting,
} from '../input.js';
import { say, show } from '../output.js';
import { Line, type Part } from '../text.js';
import { warnOfVanished } from '../vanished.js';
import { controlsOf, overrideTable, usageDetail } from '../views/usage.js';

const TARGET = '<limiter> <subject>';
const MEMBER = ['--member <member>', 'one member of the subject, for perMember rules'] as const;

type Action = (name: string, subject: string, flags: Flags) => Promise<void>;
type Changed = 'usage' | 'override' | 'ban';

function readUsage(name: string, subject: string, { member }: Flags): Promise<Usage> {
  return call<Usage>('GET', pathOf('limiter', name, 'usage'), { query: { subject, member } });
}

/** What a change took away. The answer alone looks the same whether or not there was anything. */
function removed(method: string, part: Changed, before: Usage): Part[] {
  if (part === 'usage') return [];
  const old = controlsOf(before, before.now)[part === 'ban' ? 'Ban' : 'Override'];
  if (old) return [Line.of(method === 'PUT' ? 'Replaced' : 'Removed', ` the ${part} `, old)];
  return method === 'DELETE' ? [`It had no ${part}.`] : [];
}

function change(method: 'PUT' | 'DELETE', part: Changed, extra?: object): Action {
  return async (name, subject, flags) => {
    const before = await readUsage(name, subject, flags);
    const request = { query: { subject, member: flags.member }, body: { ...bodyOf(flags), ...extra } };
    const after = await call<Usage>(method, pathOf('limiter', name, part), request);
    show(flags, after, () => [...removed(method, part, before), ...usageDetail(after, before.stored || after.stored)]);

    const oldEnd = part !== 'usage' && before[part]?.expiresAt;
    if (method === 'PUT' && oldEnd && flags.for === undefined) {
      const left = roughly(Math.max(1000, oldEnd - after.now)).replaceAll(' ', '');
      say(`warning: this ${part} has no end, and the one it replaced had. To keep that end, add --for ${left}.`);
    }
    if (part !== 'usage') await warnOfVanished('limiter', name);
  };
}

/** `limit=5` is of the rule named `default`, and `day.limit=5` of the rule named `day`. */
function limitsOf(typed: string[]): unknown {
  const settings = typed.map(parseSetting);
  const inFull = (path: string): string => rulePath(path.includes('.') ? path : `default.${path}`);
  return nest(settings.map(([path, value]): Setting => [inFull(path), value])).rules;
}

export function addSubjects(program: Command): void {
  reading(program, `usage ${TARGET}`, 'what a subject has used and has left')
    .option(...MEMBER)
    .action(async (name: string, subject: string, flags: Flags) =>
      show(flags, await readUsage(name, subject, flags), usageDetail),
    );
  changing(program, `clear-usage ${TARGET}`, 'forget its usage and lockout')
    .option(...MEMBER)
    .action(change('DELETE', 'usage'));
  changing(program, `override ${TARGET} <limits...>`, 'give it its own limits: limit=500, or day.limit=500')
    .addOption(forOption())
    .action((name: string, subject: string, typed: string[], flags: Flags) =>
      change('PUT', 'override', { limits: limitsOf(typed) })(name, subject, flags),
    );
  changing(program, `clear-override ${TARGET}`, 'remove its override').action(change('DELETE', 'override'));
  changing(program, `ban ${TARGET}`, 'refuse all of its calls').addOption(forOption()).action(change('PUT', 'ban'));
  changing(program, `clear-ban ${TARGET}`, 'lift its ban').alias('unban').action(change('DELETE', 'ban'));
  reading(program, 'overrides <limiter>', 'list every override and ban').action(async (name: string, flags: Flags) =>
    show(flags, await list<SubjectControls>(pathOf('limiter', name, 'overrides')), overrideTable),
  );
}
