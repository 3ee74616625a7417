// The plan and the `limits` that a call brings: the rules that follow from them, and the note of them that Redis stores
// with the subject's usage, for operators. What operators set on a subject comes on top: see `rulesInForce` in rules.ts.
import { LRUCache } from 'lru-cache';
import { ConfigError } from '../core/errors.js';
import { encode } from '../redis/keys.js';
import { applyLimits, checkLimits } from './options.js';
import { type ResolvedRule, type RuleSet, withLimits } from './rules.js';
import type { PeekOptions, RuleLimits } from './types.js';

/** What a call says of its own limits. */
export type Terms = Pick<PeekOptions, 'plan' | 'limits'>;

/** Each limiter keeps the rules of this many different `limits`. Others are worked out again when they come. */
const MAX_KEPT_LIMITS = 1000;

/** The rules that calls have asked for. A patch makes a new `RuleSet`, and so starts afresh. */
const kept = new WeakMap<RuleSet, { byPlan: Map<unknown, RuleSet>; byLimits?: LRUCache<string, RuleSet> }>();

/** The rules that a call is sent with: the limiter's present ones, its plan, and its `limits`. Throws `ConfigError`. */
export function rulesFor(declared: RuleSet, { plan, limits }: Terms): RuleSet {
  if (plan === undefined && limits === undefined) return declared;
  let known = kept.get(declared);
  if (known === undefined) {
    known = { byPlan: new Map([[undefined, declared]]) };
    kept.set(declared, known);
  }

  let ofPlan = known.byPlan.get(plan);
  if (ofPlan === undefined) {
    ofPlan = makeRuleSet(declared, plan, {});
    known.byPlan.set(plan, ofPlan);
  }
  if (limits === undefined) return ofPlan;

  const ofLimits = keyOf(limits, declared);
  if (ofLimits === undefined) return makeRuleSet(declared, plan, limits);
  const key = `${ofLimits}\n${plan ?? ''}`;
  known.byLimits ??= new LRUCache({ max: MAX_KEPT_LIMITS });
  let ruleSet = known.byLimits.get(key);
  if (ruleSet === undefined) {
    ruleSet = makeRuleSet(declared, plan, limits);
    known.byLimits.set(key, ruleSet);
  }
  return ruleSet;
}

/** Throws a `ConfigError` that lists the known plans. */
export function rulesOfPlan({ plans }: RuleSet, plan: unknown): readonly ResolvedRule[] {
  const rules = plans.get(plan as string);
  if (rules) return rules;
  const known = plans.size > 0 ? `its plans: ${[...plans.keys()].join(', ')}` : 'it declares no plans';
  throw new ConfigError('plan', `is not a plan of this limiter (${known})`);
}

function makeRuleSet(declared: RuleSet, plan: string | undefined, given: unknown): RuleSet {
  const ofPlan = plan === undefined ? declared.rules : rulesOfPlan(declared, plan);
  const limits = checkLimits(ofPlan, given);
  const note = encodeNote(declared, plan, limits);
  const rules = applyLimits(ofPlan, limits).map((rule) => ({ ...rule, note }));
  // The call's limits also lie on top of whichever plan an operator has assigned.
  const plans = [...declared.plans].map(([name, ofOther]) => {
    return [name, ofOther.map((rule) => withLimits(rule, limits.get(rule.name) ?? {}))] as const;
  });
  return declared.withRules(rules, new Map(plans));
}

const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;

const FIELD_LETTERS = new Map([
  ['limit', 'l'],
  ['windowMs', 'w'],
  ['burst', 'b'],
  ['anchorDay', 'a'],
  ['timeZone', 'z'],
]);

/**
 * Text that is equal only for `limits` that mean the same, and that are equally valid. It reads the values each time,
 * since the application may have changed them. `undefined` for anything but plain objects with known fields.
 */
function keyOf(limits: unknown, { ruleNames }: RuleSet): string | undefined {
  if (!isPlainObject(limits)) return undefined;
  let key = '';
  for (const rule in limits) {
    const numbers = limits[rule];
    const index = ruleNames.indexOf(rule);
    if (index < 0 || !isPlainObject(numbers)) return undefined;
    key += `;${index}`;
    for (const field in numbers) {
      const value = numbers[field];
      const letter = FIELD_LETTERS.get(field);
      if (letter === undefined) return undefined;
      if (typeof value === 'number') key += `,${letter}${value}`;
      else if (typeof value === 'string') key += `,${letter}${JSON.stringify(value)}`;
      else if (value !== undefined) return undefined;
    }
  }
  return key;
}

// Notes. docs/internals/storage.md specifies their text.

/** Each rule's key gets the whole note, because any one of them may be the last to expire. */
function encodeNote(
  { rules }: RuleSet,
  plan: string | undefined,
  limits: ReadonlyMap<string, RuleLimits>,
): string | undefined {
  const given = [...limits]
    .map(([rule, numbers]) => [rule, encodeNumbers(numbers)] as const)
    .filter(([, text]) => text);
  if (plan === undefined && (given.length === 0 || rules.length === 1)) return given[0]?.[1];
  return ['', encode(plan ?? ''), ...given.map(([rule, text]) => `${encode(rule)}=${text}`).sort()].join(';');
}

function encodeNumbers({ limit, windowMs, burst, anchorDay, timeZone }: RuleLimits): string {
  return [limit, windowMs, burst, anchorDay, timeZone].join().replace(/,+$/, '');
}

/** A whole note starts with a semicolon. Any other gives only the limits of the rule whose key it is in. */
export const isWholeNote = (note: string): boolean => note.startsWith(';');

export function decodeNote(note: string, ruleName: string): Terms {
  if (!isWholeNote(note)) return { limits: note === '' ? {} : { [ruleName]: decodeNumbers(note) } };
  const [, plan = '', ...parts] = note.split(';');
  const limits = parts.map((part) => {
    const [rule = '', text = ''] = part.split('=');
    return [decodeURIComponent(rule), decodeNumbers(text)] as const;
  });
  return { plan: decodeURIComponent(plan) || undefined, limits: Object.fromEntries(limits) };
}

function decodeNumbers(text: string): RuleLimits {
  const fields = text.split(',');
  const [limit, windowMs, burst, anchorDay] = fields.map((field) => (field === '' ? undefined : Number(field)));
  const given = Object.entries({ limit, windowMs, burst, anchorDay, timeZone: fields[4] || undefined });
  return Object.fromEntries(given.filter(([, value]) => value !== undefined));
}
