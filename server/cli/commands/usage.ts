// The commands about one subject of a limiter: its usage, its override and its ban.
import type { Command } from 'commander';
import type { Page, SubjectControls, Usage } from '../../admin/schemas.js';
import { number, span } from '../../describe/format.js';
import {
  BAN_OBSTACLE,
  LIMIT_SOURCES,
  lockoutObstacle,
  ruleObstacle,
  ruleText,
  usageStatus,
  verdictOf,
} from '../../describe/limiter.js';
import { settingsText } from '../../describe/settings.js';
import { call, list, pathOf } from '../api.js';
import {
  type Assignment,
  bodyOf,
  changing,
  type Flags,
  forOption,
  optionsOf,
  parseAssignment,
  prefixOption,
  reading,
  rulePath,
} from '../input.js';
import { say, show } from '../output.js';
import { headline, signed, warnOfVanished } from '../policy.js';
import { facts, Line, type Part, sections, shellWord, table } from '../terminal.js';

const TARGET = '<limiter> <subject>';
const MEMBER = ['--member <member>', 'one member of the subject, for perMember rules'] as const;

type Action = (name: string, subject: string, flags: Flags) => Promise<void>;
type Changed = 'usage' | 'override' | 'ban';

function controlsOf({ override, ban }: SubjectControls, now: number): { Ban: Part; Override: Part } {
  return {
    Ban: ban && signed(ban, now),
    Override: override && Line.of(settingsText(override.limits), ' ', signed(override, now)),
  };
}

/** What keeps a subject refused in spite of an override, and the step that ends it. */
function advice({ name, subject, member, override, ban, lockedUntil, limits, used, now }: Usage): string[] {
  const target = `${shellWord(name)} ${shellWord(subject)}`;
  const clearUsage = `switchgear clear-usage ${target}${member === null ? '' : ` --member ${shellWord(member)}`}`;
  const lines = [];
  if (ban && override) lines.push(`${BAN_OBSTACLE} To lift it: switchgear clear-ban ${target}`);
  if (lockedUntil !== null) lines.push(`${lockoutObstacle(lockedUntil, now)} To end it: ${clearUsage}`);
  for (const [rule, { limit, burst }] of Object.entries(limits)) {
    const given = override?.limits[rule];
    if (!given) continue;
    const obstacle = ruleObstacle(rule, { limit, burst, keepsBurst: given.burst === undefined, used: used[rule] ?? 0 });
    if (obstacle?.cause === 'usage') lines.push(`${obstacle.text} Raise the limit, or run: ${clearUsage}`);
    if (obstacle?.cause === 'burst') {
      const option = shellWord(`${rule === 'default' ? '' : `${rule}.`}burst=${limit}`);
      lines.push(`${obstacle.text} To raise that too, add ${option} to the override.`);
    }
  }
  return lines;
}

function usageDetail(usage: Usage, status = usageStatus(usage)): Part[] {
  const { name, subject, member, allowed, limitsFrom, now } = usage;
  return sections(
    [...headline({ kind: 'limiter', name, subject, member }, status), ...facts(controlsOf(usage, now))],
    [allowed === null ? 'For perMember rules, give --member.' : LIMIT_SOURCES[limitsFrom]],
    table(Object.entries(usage.rules), {
      RULE: ([rule]) => rule,
      LIMIT: ([rule]) => usage.limits[rule] && ruleText(usage.limits[rule]),
      USED: ([rule]) => number(usage.used[rule] ?? 0),
      LEFT: ([, { remaining, limit }]) => `${number(remaining)} of ${number(limit)}`,
      'RESTORED IN': ([, { resetAfterMs }]) => resetAfterMs > 0 && span(resetAfterMs),
    }),
    advice(usage),
  );
}

function overrideTable({ items, now }: Page<SubjectControls>, prefix?: string): Line[] {
  return table(
    items,
    {
      SUBJECT: ({ subject }) => subject,
      BAN: (item) => controlsOf(item, now).Ban,
      OVERRIDE: (item) => controlsOf(item, now).Override,
    },
    `No ${prefix ? 'such ' : ''}subject has an override or a ban.`,
  );
}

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
    // A subject whose last trace has just been removed is not a mistyped one.
    const status = before.stored ? verdictOf(after) : usageStatus(after);
    show(flags, after, () => [...removed(method, part, before), ...usageDetail(after, status)]);

    const oldEnd = part !== 'usage' && before[part]?.expiresAt;
    if (method === 'PUT' && oldEnd && flags.for === undefined) {
      const left = span(Math.max(1000, oldEnd - after.now)).replaceAll(' ', '');
      say(`warning: this ${part} has no end, and the one it replaced had. To keep that end, add --for ${left}.`);
    }
    if (part !== 'usage') await warnOfVanished('limiter', name);
  };
}

/** `limit=5` is of the rule named `default`, and `day.limit=5` of the rule named `day`. */
function limitsOf(typed: string[]): unknown {
  const settings = typed.map(parseAssignment);
  const inFull = (path: string): string => rulePath(path.includes('.') ? path : `default.${path}`);
  return optionsOf(settings.map(([path, value]): Assignment => [inFull(path), value])).rules;
}

export function addUsage(program: Command): void {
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
  changing(program, `clear-ban ${TARGET}`, 'lift its ban').action(change('DELETE', 'ban'));
  reading(program, 'overrides <limiter>', 'list every override and ban')
    .addOption(prefixOption())
    .action(async (name: string, flags: Flags) =>
      show(flags, await list<SubjectControls>(pathOf('limiter', name, 'overrides'), { prefix: flags.prefix }), (page) =>
        overrideTable(page, flags.prefix),
      ),
    );
}
