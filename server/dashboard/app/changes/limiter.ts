// The changes that the page offers for one subject of a limiter: bans, plans, overrides, and forgetting its usage.

import type { LimiterInfo, SubjectControls, Usage } from '../../../admin/schemas.js';
import { joinPresent, number, type Signed, signedText } from '../../../describe/format.js';
import {
  BAN_OBSTACLE,
  expectedOverride,
  knownQuotas,
  type Layer,
  layeringText,
  layersOf,
  lockoutObstacle,
  quotaName,
  ruleObstacle,
  rulesText,
} from '../../../describe/limiter.js';
import { settingsText } from '../../../describe/settings.js';
import type { Target } from '../../../describe/status.js';
import { clockTime } from '../time.js';
import { type Edit, type Field, textOf } from './fields.js';
import type { Advice, Proposal, Trace } from './proposal.js';

const BAN_MS = 60 * 60_000;
const OVERRIDE_MS = 24 * 60 * 60_000;

const traceOf = (part: 'ban' | 'assignment'): Trace<Usage> => ({
  route: '/usage',
  fingerprintOf: (usage) => usage[part]?.at,
});

const layerTrace = (layer: Layer): Trace<Usage> => ({
  route: '/usage',
  fingerprintOf: (usage) => layersOf(usage)[layer]?.at,
});

/** Names what a change would end, so that nobody ends a colleague's unseen. */
function endsText(what: string, signed: Signed, now: number): string {
  return `This ends ${what}, set ${signedText(signed, now)}.`;
}

/** Bans, plans and overrides belong to a subject, whichever of its members is on screen. */
const wholeSubject = (target: Target): Target => ({ ...target, member: undefined });

type Controls = SubjectControls & { now: number };
type Shared = Pick<Proposal, 'target' | 'route' | 'trace' | 'body' | 'ends'>;

/** What a ban shares with its lifting. */
function onBan(target: Target, { ban: current, now }: Controls): Shared {
  return {
    target: wholeSubject(target),
    route: '/ban',
    trace: traceOf('ban'),
    body: { expectedBan: current && { at: current.at } },
    ends: current ? endsText('the ban', current, now) : undefined,
  };
}

export const ban = (target: Target, controls: Controls): Proposal => ({
  ...onBan(target, controls),
  verb: 'Ban',
  done: 'Banned',
  method: 'PUT',
  danger: true,
  consequence: joinPresent(
    [
      'Every call of this subject is refused, even in shadow mode.',
      target.member && `That covers all of its members, not only ${target.member}.`,
    ],
    ' ',
  ),
  lasts: { forever: 'Until lifted', ...(controls.ban ? { endsAt: controls.ban.expiresAt } : { defaultMs: BAN_MS }) },
  afterConflict: (present) => ban(target, present),
});

export const liftBan = (target: Target, controls: Controls): Proposal => ({
  ...onBan(target, controls),
  verb: 'Lift ban',
  link: 'on',
  done: 'Lifted the ban on',
  method: 'DELETE',
  consequence: "The subject's calls are counted against its limits again.",
  afterConflict: (present) => liftBan(target, present),
});

export const clearUsage = (target: Target): Proposal => ({
  target,
  verb: 'Forget usage',
  link: 'of',
  done: 'Forgot the usage of',
  method: 'DELETE',
  route: '/usage',
  consequence: target.member
    ? `What this member has spent, and its lockout, is forgotten. What ${target.subject} has spent as a whole stays.`
    : 'What the subject has spent, and any lockout, is forgotten. A ban, override or assigned plan stays.',
});

/** What a change to the assignment shares with its removal. */
function onAssignment(target: Target, { assignment, now }: Controls, body?: object): Shared {
  return {
    target: wholeSubject(target),
    route: '/plan',
    trace: traceOf('assignment'),
    body: { ...body, expectedAssignment: assignment && { at: assignment.at } },
    ends: assignment ? endsText(`the assignment of ${assignment.plan}`, assignment, now) : undefined,
  };
}

function assignOnePlan(target: Target, plan: string, rules: Rules, usage: Usage): Proposal {
  const consequence = [
    `The plan ${plan} allows ${rulesText({ rules })}. It beats the plan that the subject's calls name.`,
    usage.limitsFrom === 'call' && 'The limits that its calls bring still lie on top.',
    usage.override && 'Its override still lies on top.',
  ];
  return {
    ...onAssignment(target, usage, { plan }),
    verb: 'Assign plan',
    link: 'to',
    done: `Assigned the plan ${plan} to`,
    method: 'PUT',
    consequence: joinPresent(consequence, ' '),
    lasts: { forever: 'Until removed', endsAt: usage.assignment?.expiresAt },
    afterConflict: (present) => assignOnePlan(target, plan, rules, present),
  };
}

/** The subject's present plan is chosen at first. There is nothing to offer if the limiter has no plans. */
export function assignPlan(target: Target, { plans }: LimiterInfo, usage: Usage): Proposal | null {
  const scopes = Object.entries(plans)
    .sort(([a], [b]) => Number(b === usage.plan) - Number(a === usage.plan))
    .map(([plan, rules]) => ({ label: plan, change: assignOnePlan(target, plan, rules, usage) }));
  return scopes[0] ? { ...scopes[0].change, scopes } : null;
}

export const clearPlan = (target: Target, controls: Controls): Proposal => ({
  ...onAssignment(target, controls),
  verb: 'Remove plan',
  link: 'of',
  done: 'Removed the assigned plan of',
  method: 'DELETE',
  consequence: 'The subject goes back to the plan that its calls name, if any, and keeps what it has spent.',
  afterConflict: (present) => clearPlan(target, present),
});

/** What a change to one layer of overrides shares with its removal. */
function onLayer(target: Target, controls: Controls, layer: Layer, body: object): Shared {
  const old = layersOf(controls)[layer];
  return {
    target: wholeSubject(target),
    route: '/override',
    trace: layerTrace(layer),
    body: { ...body, expectedOverride: expectedOverride(controls, layer) },
    ends: old ? endsText(`the override ${settingsText(old.limits)}`, old, controls.now) : undefined,
  };
}

export function clearOverride(target: Target, controls: Controls, layer: Layer): Proposal {
  const other = layer === 'temporary' ? 'permanent' : 'temporary';
  const hasOther = layersOf(controls)[other] !== null;
  const what = hasOther ? `${layer} override` : 'override';
  return {
    ...onLayer(target, controls, layer, { layer }),
    verb: `Remove ${what}`,
    link: 'of',
    done: `Removed the ${what} of`,
    method: 'DELETE',
    consequence: `The subject ${hasOther ? `keeps its ${other} override` : 'goes back to its usual limits'}, and keeps what it has spent.`,
    afterConflict: (present) => clearOverride(target, present, layer),
  };
}

type Rules = LimiterInfo['rules'];

/** The numbers of a rule that an operator can set. A calendar rule's `windowMs` only reports the period's length. */
export const numbersOf = (rule: Rules[string]): ('limit' | 'windowMs' | 'burst')[] =>
  (['limit', 'windowMs', 'burst'] as const).filter((option) =>
    rule.period ? option === 'limit' : rule[option] !== undefined,
  );

/** Starts from the layer's own numbers, and then those that the subject is judged by. Any other number is left blank. */
function fieldsOf(rules: Rules, usage: Usage, layer: Layer): Field[] {
  const layers = layersOf(usage);
  return Object.entries(rules).flatMap(([rule, declared]) =>
    numbersOf(declared).map((option): Field => {
      const path = [rule, option];
      const own = layers[layer]?.limits[rule]?.[option];
      if (own !== undefined) return { path, initial: own, hint: 'as usual', resend: true };
      // The API does not say what lies under a temporary override, nor what a rule is for a member that was not given.
      const isCovered = layers.temporary?.limits[rule]?.[option] !== undefined;
      const limits = usage.limitsKnown && !isCovered ? usage.limits[rule] : undefined;
      if (!limits) return { path, initial: undefined, hint: 'as usual' };
      const usual = limits[option];
      return { path, initial: usual, hint: usual === undefined ? 'same as limit' : textOf(path, usual) };
    }),
  );
}

/** What would keep the subject refused, although its limit is changed. */
function adviceOn(edits: Edit[], { limits, limitsKnown, used }: Usage): Advice[] {
  if (!limitsKnown) return [];
  const typed = (rule: string, option: string): number | undefined =>
    edits.find(([path]) => path[0] === rule && path[1] === option)?.[1] as number | undefined;
  return Object.entries(limits).flatMap(([rule, before]): Advice[] => {
    const limit = typed(rule, 'limit');
    if (!limit || limit === before.limit) return [];
    const burst = typed(rule, 'burst') ?? before.burst;
    const keepsBurst = limit > before.limit && burst === before.burst;
    const obstacle = ruleObstacle(rule, { limit, burst, keepsBurst, used: used[rule] ?? 0 });
    if (!obstacle) return [];
    const { cause, text } = obstacle;
    if (cause === 'usage') return [{ text }];
    return [{ text, fix: { label: `Set burst to ${number(limit)}`, path: [rule, 'burst'], value: limit } }];
  });
}

function stepsOf(target: Target, usage: Usage): NonNullable<Proposal['steps']> {
  const { lockedUntil, ban, now } = usage;
  const steps = [];
  if (lockedUntil !== null) {
    const label = 'Also end the lockout, and forget its usage';
    steps.push({ why: lockoutObstacle(lockedUntil, now), label, change: clearUsage(target) });
  }
  if (ban) steps.push({ why: BAN_OBSTACLE, label: 'Also lift the ban', change: liftBan(target, usage) });
  return steps;
}

/** A temporary override without `expiresAt` asks how long it should last. */
function overrideLayer(target: Target, rules: Rules, usage: Usage, layer: Layer, expiresAt?: number): Proposal {
  const old = layersOf(usage)[layer];
  const consequence = [
    usage.limitsKnown
      ? 'The numbers that you change beat any plan or patch.'
      : 'Its present limits are not known, so a number that you give may be lower than they are. It beats any plan or patch.',
    expiresAt && `It ends at ${clockTime(expiresAt)}.`,
    layeringText(usage, layer),
  ];
  const asksHowLong = layer === 'temporary' && expiresAt === undefined;
  return {
    ...onLayer(target, usage, layer, { expiresAt }),
    verb: 'Override',
    link: 'the limits of',
    done: 'Overrode the limits of',
    method: 'PUT',
    steps: stepsOf(target, usage),
    consequence: joinPresent(consequence, ' '),
    ...(asksHowLong && { lasts: { defaultMs: OVERRIDE_MS, endsAt: old?.expiresAt } }),
    form: {
      key: 'limits',
      fields: fieldsOf(rules, usage, layer),
      whenBlank: old ? 'Fill in a number, or use Remove override.' : 'Change at least one number.',
      advise: (edits) => adviceOn(edits, usage),
    },
    afterConflict: (present) => overrideLayer(target, rules, present, layer, expiresAt),
  };
}

/** How long an override lasts decides which layer it replaces, so that is chosen first. */
export function override(target: Target, rules: Rules, usage: Usage): Proposal {
  const timed = overrideLayer(target, rules, usage, 'temporary');
  const untilResets = knownQuotas(usage).map(([rule, { resetsAt }]) => ({
    label: `Until ${quotaName(rule)} resets`,
    change: overrideLayer(target, rules, usage, 'temporary', resetsAt),
  }));
  const permanent = { label: 'With no end', change: overrideLayer(target, rules, usage, 'permanent') };
  return { ...timed, scopes: [{ label: 'For a time', change: timed }, ...untilResets, permanent] };
}
