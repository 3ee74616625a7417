// The commands about one subject of a limiter: its usage, its plan, its overrides and its ban.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Page, SubjectControls, Usage } from '../../admin/schemas.js';
import { number, signedText, span } from '../../describe/format.js';
import {
  BAN_OBSTACLE,
  expectedOverride,
  knownQuotas,
  type Layer,
  layeringText,
  layersOf,
  lockoutObstacle,
  type Override,
  quotaTexts,
  ruleObstacle,
  ruleRows,
  sourceText,
  usageStatus,
  verdictOf,
} from '../../describe/limiter.js';
import { settingsText } from '../../describe/settings.js';
import { call, Failure, list, pathOf, whoAmI } from '../api.js';
import {
  bodyOf,
  changing,
  type Edit,
  type Flags,
  forOption,
  optionsOf,
  parseEdit,
  prefixOption,
  reading,
  rulePath,
} from '../input.js';
import { say, show } from '../output.js';
import { headline, warnOfVanished } from '../policy.js';
import { facts, Line, type Part, sections, shellWord, table, timestamp } from '../terminal.js';

const TARGET = '<limiter> <subject>';
const MEMBER = ['--member <member>', 'one member of the subject, for perMember rules'] as const;

/** For each thing that operators set on a subject, the flag that names the one which a command may end. */
const EXPECT_FLAGS = { override: 'expectOverride', plan: 'expectPlan', ban: 'expectBan' } as const;
type Control = keyof typeof EXPECT_FLAGS;

/** `false` for none. Commander would turn a `null` into an empty string. */
type Expected = { at: number } | false | 'any';

interface UsageFlags extends Flags {
  expectOverride?: Expected;
  expectPlan?: Expected;
  expectBan?: Expected;
  untilReset?: string | true;
  permanent?: boolean;
}

function overrideText(override: Override, now: number): Part {
  return (
    override && Line.of(settingsText(override.limits), ' ', signedText(override, now), ` (override@${override.at})`)
  );
}

function controlsOf(controls: SubjectControls, now: number): Record<'Ban' | 'Plan' | 'Override' | 'Under it', Part> {
  const { ban, assignment, override, baseOverride } = controls;
  return {
    Ban: ban && `${signedText(ban, now)} (ban@${ban.at})`,
    Plan: assignment && `${assignment.plan} ${signedText(assignment, now)} (plan@${assignment.at})`,
    Override: overrideText(override, now),
    'Under it': overrideText(baseOverride, now),
  };
}

/** What keeps a subject refused in spite of an override, and the step that ends it. */
function advice(usage: Usage): string[] {
  const { name, subject, member, override, ban, lockedUntil, limits, limitsKnown, used, now } = usage;
  const target = `${shellWord(name)} ${shellWord(subject)}`;
  const clearUsage = `switchgear clear-usage ${target}${member === null ? '' : ` --member ${shellWord(member)}`}`;
  const lines = [];
  if (ban && override) lines.push(`${BAN_OBSTACLE} To lift it: switchgear clear-ban ${target}`);
  if (lockedUntil !== null) lines.push(`${lockoutObstacle(lockedUntil, now)} To end it: ${clearUsage}`);
  for (const [rule, { limit, burst }] of Object.entries(limits)) {
    const given = override?.limits[rule];
    if (!given || !limitsKnown) continue;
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
  const { name, subject, member, allowed, now } = usage;
  return sections(
    [...headline({ kind: 'limiter', name, subject, member }, status), ...facts(controlsOf(usage, now))],
    [allowed === null ? 'For perMember rules, give --member.' : sourceText(usage)],
    table(ruleRows(usage), {
      RULE: ({ rule }) => rule,
      LIMIT: ({ limitText }) => limitText,
      USED: ({ used }) => number(used),
      LEFT: ({ left, capacity }) => left !== null && capacity !== null && `${number(left)} of ${number(capacity)}`,
      'RESTORED IN': ({ restoredIn }) => restoredIn,
    }),
    quotaTexts(usage, timestamp),
    advice(usage),
  );
}

function controlsTable({ items, now }: Page<SubjectControls>, empty: string): Line[] {
  const columns = {
    SUBJECT: ({ subject }: SubjectControls) => subject,
    BAN: (item: SubjectControls) => controlsOf(item, now).Ban,
    PLAN: (item: SubjectControls) => controlsOf(item, now).Plan,
    OVERRIDE: (item: SubjectControls) => controlsOf(item, now).Override,
    'UNDER IT': (item: SubjectControls) => controlsOf(item, now)['Under it'],
  };
  return table(items, columns, empty);
}

function readUsage(name: string, subject: string, { member }: Flags): Promise<Usage> {
  return call<Usage>('GET', pathOf('limiter', name, 'usage'), { query: { subject, member } });
}

/** A change to one subject, made for the usage that was read just before it. */
interface Change {
  method: 'PUT' | 'DELETE';
  route: 'usage' | 'override' | 'ban' | 'plan';
  body?: object;
  /** What the change takes away. The answer alone looks the same whether or not there was anything. */
  replaces?: { what: string; text: Part; expiresAt: number | null | undefined };
  note?: string | undefined;
}

async function changeSubject(
  name: string,
  subject: string,
  flags: Flags,
  make: (before: Usage) => Change | Promise<Change>,
): Promise<void> {
  const before = await readUsage(name, subject, flags);
  const { method, route, body, replaces, note } = await make(before);
  const request = { query: { subject, member: flags.member }, body: { ...bodyOf(flags), ...body } };
  const after = await call<Usage>(method, pathOf('limiter', name, route), request);

  const removed = replaces?.text
    ? Line.of(method === 'PUT' ? 'Replaced' : 'Removed', ` the ${replaces.what} `, replaces.text)
    : replaces && method === 'DELETE' && `It had no ${replaces.what}.`;
  // A subject whose last trace has just been removed is not a mistyped one.
  const status = before.stored ? verdictOf(after) : usageStatus(after);
  show(flags, after, () => [...[removed, note].filter(Boolean), ...usageDetail(after, status)]);

  if (method === 'PUT' && replaces?.expiresAt && route !== 'override' && flags.for === undefined) {
    const left = span(Math.max(1000, replaces.expiresAt - after.now)).replaceAll(' ', '');
    say(`warning: this ${replaces.what} has no end, and the one it replaced had. To keep that end, add --for ${left}.`);
  }
  if (route !== 'usage') await warnOfVanished('limiter', name);
}

/**
 * What the server must find in place of `old`, or `undefined` for anything. A colleague's is ended only by a command
 * that names it, so this throws to show it.
 */
async function toEnd(
  control: Control,
  old: Usage['ban' | 'assignment' | 'override'],
  { now }: Usage,
  flags: UsageFlags,
  seen = old && { at: old.at },
): Promise<object | null | undefined> {
  const named = flags[EXPECT_FLAGS[control]];
  if (named === 'any') return undefined;
  if (named !== undefined) return named || null;
  if (!old || old.by === (await whoAmI())) return seen;
  const setting = 'limits' in old ? settingsText(old.limits) : 'plan' in old ? old.plan : 'set';
  throw new Failure(
    'CONFLICT',
    `Nothing was changed, since this would end a colleague's ${control}: ${setting} ${signedText(old, now)}.`,
    `To end it, add --expect-${control} ${control}@${old.at}`,
  );
}

async function banChange(method: Change['method'], before: Usage, flags: UsageFlags): Promise<Change> {
  const { ban, now } = before;
  return {
    method,
    route: 'ban',
    body: { expectedBan: await toEnd('ban', ban, before, flags) },
    replaces: { what: 'ban', text: controlsOf(before, now).Ban, expiresAt: ban?.expiresAt },
  };
}

/** Without `plan`, it clears the assignment. */
async function planChange(before: Usage, flags: UsageFlags, plan?: string): Promise<Change> {
  const { assignment, now } = before;
  return {
    method: plan === undefined ? 'DELETE' : 'PUT',
    route: 'plan',
    body: { plan, expectedAssignment: await toEnd('plan', assignment, before, flags) },
    replaces: { what: 'assigned plan', text: controlsOf(before, now).Plan, expiresAt: assignment?.expiresAt },
  };
}

async function layerChange(
  method: Change['method'],
  layer: Layer,
  before: Usage,
  flags: UsageFlags,
  body: object,
): Promise<Change> {
  const old = layersOf(before)[layer];
  const what = before.override && !old ? `${layer} override` : 'override';
  return {
    method,
    route: 'override',
    body: { ...body, expectedOverride: await toEnd('override', old, before, flags, expectedOverride(before, layer)) },
    replaces: { what, text: overrideText(old, before.now), expiresAt: old?.expiresAt },
    note: method === 'PUT' ? layeringText(before, layer) : undefined,
  };
}

/** `limit=5` is of the rule named `default`, and `day.limit=5` of the rule named `day`. */
function limitsOf(typed: string[]): object {
  const settings = typed.map(parseEdit);
  const inFull = (path: string): string => rulePath(path.includes('.') ? path : `default.${path}`);
  return optionsOf(settings.map(([path, value]): Edit => [inFull(path), value])).rules as object;
}

/** When the quota resets that `--until-reset` means: the one it names, the one being overridden, or the only one. */
function resetOf(usage: Usage, named: string | true, limits: object): number {
  const quotas = knownQuotas(usage);
  const meant = quotas.filter(([rule]) => (named === true ? Object.hasOwn(limits, rule) : rule === named));
  const [only, another] = named === true && meant.length === 0 ? quotas : meant;
  if (only && !another) return only[1].resetsAt;
  if (quotas.length > 0) {
    throw new Failure('USAGE', `--until-reset must name one of: ${quotas.map(([rule]) => rule).join(', ')}`);
  }
  const why = Object.keys(usage.quotas).length > 0 ? "this subject's limits are not known" : 'it has no calendar quota';
  throw new Failure('USAGE', `--until-reset has no date to go by: ${why}`, 'Use --for.');
}

function overrideChange(before: Usage, limits: object, flags: UsageFlags): Promise<Change> {
  const expiresAt = flags.untilReset ? resetOf(before, flags.untilReset, limits) : undefined;
  const layer = (expiresAt ?? flags.for) === undefined ? 'permanent' : 'temporary';
  return layerChange('PUT', layer, before, flags, { limits, expiresAt });
}

function clearOverrideChange(before: Usage, flags: UsageFlags): Promise<Change> {
  const layer = flags.permanent || !layersOf(before).temporary ? 'permanent' : 'temporary';
  return layerChange('DELETE', layer, before, flags, { layer });
}

function expectOption(control: Control): Option {
  const choices = `none, any, or ${control}@… as \`usage\` shows it`;
  const option = new Option(`--expect-${control} <${control}>`, `fail unless it replaces this one: ${choices}`);
  return option.argParser((typed): Expected => {
    const word = typed.trim().toLowerCase();
    if (word === 'any') return 'any';
    if (word === 'none') return false;
    const at = word.replace(`${control}@`, '');
    if (!/^\d{1,14}$/.test(at)) throw new InvalidArgumentError(`It must be ${choices}.`);
    return { at: Number(at) };
  });
}

export function addUsage(program: Command): void {
  const action =
    (make: (before: Usage, flags: UsageFlags) => Change | Promise<Change>) =>
    (name: string, subject: string, flags: UsageFlags) =>
      changeSubject(name, subject, flags, (before) => make(before, flags));
  const listing = (type: string, what: string) => async (name: string, flags: Flags) => {
    const page = await list<SubjectControls>(pathOf('limiter', name, 'overrides'), { type, prefix: flags.prefix });
    show(flags, page, () => controlsTable(page, `No ${flags.prefix ? 'such ' : ''}subject has ${what}.`));
  };

  reading(program, `usage ${TARGET}`, "a subject's plan and limits, and what it has used")
    .option(...MEMBER)
    .action(async (name: string, subject: string, flags: Flags) =>
      show(flags, await readUsage(name, subject, flags), usageDetail),
    );
  changing(program, `clear-usage ${TARGET}`, 'forget its usage and lockout')
    .option(...MEMBER)
    .action(action(() => ({ method: 'DELETE', route: 'usage' })));
  changing(program, `assign-plan ${TARGET} <plan>`, 'put it on a plan, whichever its calls name')
    .addOption(forOption())
    .addOption(expectOption('plan'))
    .action((name: string, subject: string, plan: string, flags: UsageFlags) =>
      changeSubject(name, subject, flags, (before) => planChange(before, flags, plan)),
    );
  changing(program, `clear-plan ${TARGET}`, 'remove its assigned plan')
    .addOption(expectOption('plan'))
    .action(action(planChange));
  changing(program, `override ${TARGET} <limits...>`, 'give it its own limits: limit=500, or day.limit=500')
    .addOption(forOption())
    .addOption(new Option('--until-reset [rule]', 'end it when a calendar quota resets').conflicts('for'))
    .addOption(expectOption('override'))
    .action((name: string, subject: string, typed: string[], flags: UsageFlags) => {
      const limits = limitsOf(typed);
      return changeSubject(name, subject, flags, (before) => overrideChange(before, limits, flags));
    });
  changing(program, `clear-override ${TARGET}`, 'remove its override: the temporary one, if it has two')
    .option('--permanent', 'remove the permanent one, and leave a temporary one')
    .addOption(expectOption('override'))
    .action(action(clearOverrideChange));
  changing(program, `ban ${TARGET}`, 'refuse all of its calls')
    .addOption(forOption())
    .addOption(expectOption('ban'))
    .action(action((before, flags) => banChange('PUT', before, flags)));
  changing(program, `clear-ban ${TARGET}`, 'lift its ban')
    .addOption(expectOption('ban'))
    .action(action((before, flags) => banChange('DELETE', before, flags)));
  reading(program, 'overrides <limiter>', 'list every override and ban')
    .addOption(prefixOption())
    .action(listing('overrides', 'an override or a ban'));
  reading(program, 'assignments <limiter>', 'list the subjects that have an assigned plan')
    .addOption(prefixOption())
    .action(listing('assignments', 'an assigned plan'));
}
