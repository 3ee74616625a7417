import type { Command } from 'commander';
import type { SubjectControls, Usage } from '../../../client/admin/schemas.js';
import { call, list, pathOf } from '../api.js';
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
import { show } from '../output.js';
import { overrideTable, usageDetail } from '../views/limiters.js';

const TARGET = '<limiter> <subject>';
const MEMBER = ['--member <member>', 'one member of the subject, for perMember rules'] as const;

function act(
  method: string,
  part: string,
  extra?: object,
): (name: string, subject: string, flags: Flags) => Promise<void> {
  return async (name, subject, flags) => {
    const body = method === 'GET' ? undefined : { ...bodyOf(flags), ...extra };
    const query = { subject, member: flags.member };
    show(flags, await call<Usage>(method, pathOf('limiter', name, part), { query, body }), usageDetail);
  };
}

/** `limit=5` is of the rule named `default`, and `day.limit=5` of the rule named `day`. */
function limitsOf(typed: string[]): unknown {
  const settings = typed.map(parseSetting);
  const inFull = (path: string): string => rulePath(path.includes('.') ? path : `default.${path}`);
  return nest(settings.map(([path, value]): Setting => [inFull(path), value])).rules;
}

export function addSubjects(program: Command): void {
  reading(program, `usage ${TARGET}`, 'what a subject has left')
    .option(...MEMBER)
    .action(act('GET', 'usage'));
  changing(program, `clear-usage ${TARGET}`, 'forget its usage and lockout')
    .option(...MEMBER)
    .action(act('DELETE', 'usage'));
  changing(program, `override ${TARGET} <limits...>`, 'give it its own limits: limit=500, or day.limit=500')
    .addOption(forOption())
    .action((name: string, subject: string, typed: string[], flags: Flags) =>
      act('PUT', 'override', { limits: limitsOf(typed) })(name, subject, flags),
    );
  changing(program, `clear-override ${TARGET}`, 'remove its override').action(act('DELETE', 'override'));
  changing(program, `ban ${TARGET}`, 'refuse all of its calls').addOption(forOption()).action(act('PUT', 'ban'));
  changing(program, `clear-ban ${TARGET}`, 'lift its ban').alias('unban').action(act('DELETE', 'ban'));
  reading(program, 'overrides <limiter>', 'list every override and ban').action(async (name: string, flags: Flags) =>
    show(flags, await list<SubjectControls>(pathOf('limiter', name, 'overrides')), overrideTable),
  );
}
