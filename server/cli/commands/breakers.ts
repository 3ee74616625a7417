// The commands that show breakers, and trip, bypass and reset them.
import { createHash } from 'node:crypto';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type {
  BreakerChange,
  BreakerDetail,
  BreakerInfo,
  BreakerSubject,
  HeldSubject,
  Hold,
} from '../../admin/schemas.js';
import {
  afterExpiryText,
  afterResetText,
  countsOf,
  endedHolds,
  episodesOf,
  expectedSubjectHolds,
  holdOf,
  holdWithReason,
  isUnknownSubject,
  listedSubjectStatus,
  NO_TROUBLED_SUBJECT,
  SUBJECT_HOLDS_NAMED,
  tripText,
} from '../../describe/breaker.js';
import { count, joinPresent, number } from '../../describe/format.js';
import { statusOf } from '../../describe/policy.js';
import { NOTHING_STORED } from '../../describe/status.js';
import { call, Failure, list, pathOf, whoAmI } from '../api.js';
import { bodyOf, changing, type Flags, forOption, prefixOption, reading, subjectOption } from '../input.js';
import { show } from '../output.js';
import { addBrowse, badge, explained, headline, notesOf, policyDetail, stateOf, warnOfVanished } from '../policy.js';
import {
  facts,
  joined,
  type Line,
  type Part,
  quoted,
  sections,
  shellWord,
  styled,
  table,
  timestamp,
} from '../terminal.js';

const HISTORY_SHOWN = 10;

interface HoldFlags extends Flags {
  allSubjects?: boolean;
  /** `false` expects no hold. Commander would turn `null` into an empty string. */
  expectHold?: Pick<Hold, 'type' | 'since'> | false | 'any';
  /** `any`, `none`, or the code of the subjects' holds that the operator was shown. */
  endHolds?: string;
}

/** Whether any of its circuits is held or not closed, even in shadow mode or with no live replica. */
export function isOpenOrHeld({ state, hold, allSubjectsHold, openSubjects, heldSubjects }: BreakerInfo): boolean {
  return state !== 'closed' || (hold ?? allSubjectsHold) !== null || openSubjects + heldSubjects > 0;
}

/** Open circuits come first. */
export function breakerTable(breakers: readonly BreakerInfo[]): Line[] {
  const rank = (breaker: BreakerInfo): number => (breaker.state === 'open' ? 0 : isOpenOrHeld(breaker) ? 1 : 2);
  return table(
    breakers.toSorted((a, b) => rank(a) - rank(b)),
    {
      BREAKER: ({ name }) => name,
      STATE: stateOf,
      REPLICAS: ({ replicas }) => number(replicas),
      REFUSED: ({ counters }) => number(counters.refused ?? 0),
      'WOULD REFUSE': ({ counters }) => (counters.shadowRefused ? number(counters.shadowRefused) : null),
      WHY: (breaker) => notesOf(breaker),
    },
  );
}

/** Where a circuit stands, and how to undo a hold. The command names the hold, so it cannot undo a newer one. */
function breakerSummary(breaker: BreakerInfo): Part[] {
  const { name, subject } = breaker;
  const lines = headline({ kind: 'breaker', name, subject }, statusOf(breaker, timestamp), notesOf(breaker));
  const hold = holdOf(breaker);
  if (!hold) return lines;
  const target = subject === null || hold.allSubjects ? '' : ` --subject ${shellWord(subject)}`;
  return [...lines, `To undo: switchgear reset ${shellWord(name)}${target} --expect-hold ${hold.type}@${hold.since}`];
}

/** The commands for the subjects that are not in the breaker's own state. */
function subjectSteps({ name, subject, hold, openSubjects, heldSubjects }: BreakerInfo): Part[] {
  if (subject !== null) return [];
  return [
    openSubjects + heldSubjects > 0 && `To see which subjects: switchgear subjects breaker ${shellWord(name)}`,
    !hold && openSubjects > 0 && `To close them all: switchgear reset ${shellWord(name)} --all-subjects`,
  ].filter(Boolean);
}

function breakerDetail(breaker: BreakerDetail): Part[] {
  if (isUnknownSubject(breaker)) return sections(breakerSummary(breaker), policyDetail(breaker));
  return sections(
    [...breakerSummary(breaker), ...subjectSteps(breaker)],
    facts({ 'Opens at': tripText(breaker), ...Object.fromEntries(countsOf(breaker)) }),
    policyDetail(breaker),
    table(episodesOf(breaker, timestamp).slice(0, HISTORY_SHOWN), {
      TIME: ({ at }) => timestamp(at),
      BECAME: ({ became }) => badge(became),
      CAUSE: ({ text, reason }) => joined([text, reason && quoted(reason)], ': '),
    }),
  );
}

/** `subjects` lists those that are open or held, and `holds` only those that are held. */
export async function showBreakerSubjects(
  name: string,
  route: 'subjects' | 'holds',
  flags: Flags & { limit?: number },
): Promise<void> {
  const [page, breaker] = await Promise.all([
    list<BreakerSubject | HeldSubject>(pathOf('breaker', name, route), { prefix: flags.prefix }, flags.limit),
    call<BreakerDetail>('GET', pathOf('breaker', name)),
  ]);
  show(flags, page, ({ items, nextCursor, now }) => {
    const rows: Part[] = table(items, {
      SUBJECT: ({ subject }) => subject,
      STATE: (item) => badge(listedSubjectStatus(item, now)),
      WHY: (item) => explained(listedSubjectStatus(item, now)),
    });
    if (nextCursor !== null) rows.push(styled('dim', 'There are more: leave out -n to see them.'));
    // The breaker's hold covers every subject that is not listed.
    if (breaker.allSubjectsHold) return sections(breakerSummary(breaker), rows);
    if (rows.length === 0 && flags.prefix) return [`No such subject starts with ${quoted(flags.prefix)}.`];
    return rows.length > 0 ? rows : [route === 'holds' ? 'No subject is held.' : NO_TROUBLED_SUBJECT];
  });
}

function parseExpectedHold(typed: string): HoldFlags['expectHold'] {
  const text = typed.trim().toLowerCase();
  if (text === 'none') return false;
  if (text === 'any') return text;
  const [, type, since] = /^(trip|bypass)@(\d{1,14})$/.exec(text) ?? [];
  if (!type)
    throw new InvalidArgumentError('It must be none, any, or a hold as `switchgear breakers <name>` shows it.');
  return { type: type as Hold['type'], since: Number(since) };
}

/** The `expectedHold` to send. A colleague's hold is ended only by a command that names it, so this throws to show it. */
async function holdToEnd(
  action: string,
  circuit: BreakerInfo,
  { expectHold }: HoldFlags,
): Promise<object | null | undefined> {
  if (expectHold === 'any') return undefined;
  if (expectHold !== undefined) return expectHold || null;
  const { subject, allSubjectsHold, now } = circuit;
  const hold = holdOf(circuit);
  // A change of one subject leaves its breaker's hold as it is.
  if (!hold || hold.allSubjects) return null;
  const { type, since, by } = hold;
  if (by === (await whoAmI())) return { type, since };
  const after = action === 'reset' && subject !== null && afterResetText(allSubjectsHold, now);
  throw new Failure(
    'CONFLICT',
    joinPresent(
      [`Nothing was changed, since this would end a colleague's hold: ${holdWithReason(hold, now)}.`, after],
      ' ',
    ),
    `To end it, add --expect-hold ${type}@${since}`,
  );
}

/** The same for a reset of all subjects: its `expectedSubjectHolds`. */
async function subjectHoldsToEnd(name: string, { endHolds }: HoldFlags): Promise<object[] | undefined> {
  if (endHolds === 'any') return undefined;
  if (endHolds === 'none') return [];
  const [{ items, now }, me] = await Promise.all([list<HeldSubject>(pathOf('breaker', name, 'holds')), whoAmI()]);
  const others = items.filter(({ hold }) => hold.by !== me);
  const named = others.slice(0, SUBJECT_HOLDS_NAMED);
  const expected = expectedSubjectHolds(named);
  const code = createHash('sha256').update(JSON.stringify(expected)).digest('hex').slice(0, 8);
  if (named.length === 0 || endHolds === code) return expected;
  const holds = named.map(({ subject, hold }) => `${quoted(subject)} (${holdWithReason(hold, now)})`).join('; ');
  const these = others.length > named.length ? `these ${named.length}` : 'them';
  throw new Failure(
    'CONFLICT',
    `Nothing was changed, since this would end colleagues' holds on ${count(others.length, 'subject')}: ${holds}.`,
    `To end ${these}, add --end-holds ${code}. To leave them, add --end-holds none.`,
  );
}

async function act(action: string, name: string, flags: HoldFlags): Promise<void> {
  const { subject, allSubjects } = flags;
  if (action === 'bypass' && flags.for === undefined && !flags.forever) {
    throw new Failure('USAGE', 'A bypass turns protection off, so it needs an end', 'Add --for 30m, or --forever.');
  }
  const query = { subject };
  if (flags.endHolds !== undefined && !allSubjects) throw new Failure('USAGE', '--end-holds needs --all-subjects');
  const before = await call<BreakerDetail>('GET', pathOf('breaker', name), { query });
  // A mistyped subject is closed before and after a reset, which would look like success.
  const wasUnknown = isUnknownSubject(before);
  const expected = {
    expectedHold: await holdToEnd(action, before, flags),
    expectedSubjectHolds: allSubjects && action === 'reset' ? await subjectHoldsToEnd(name, flags) : undefined,
  };
  const body = { ...bodyOf(flags), allSubjects, ...expected };
  const circuit = await call<BreakerChange>('POST', pathOf('breaker', name, action), { query, body });

  const endsAt = subject !== undefined && action !== 'reset' && circuit.hold?.expiresAt;
  const afterExpiry = endsAt && afterExpiryText(circuit.allSubjectsHold, endsAt);
  show(flags, circuit, () => {
    if (wasUnknown && action === 'reset') return headline({ kind: 'breaker', name, subject }, NOTHING_STORED);
    return [
      ...breakerSummary(circuit),
      ...subjectSteps(circuit),
      ...endedHolds(circuit).map((sentence) => styled('yellow', sentence)),
      ...(afterExpiry ? [afterExpiry] : []),
      ...(wasUnknown ? ['Nothing was stored for this subject before. If it has had calls, check its spelling.'] : []),
    ];
  });
  await warnOfVanished('breaker', name);
}

/** A trip or bypass takes it too, but covers the subjects without it. */
function allSubjectsOption(action: string): Option {
  return new Option('--all-subjects', "also close every subject's circuit, and clear its hold")
    .conflicts('subject')
    .hideHelp(action !== 'reset');
}

export function addBreakers(program: Command): void {
  const add = (action: string, description: string): Command =>
    changing(program, `${action} <breaker>`, description)
      .addOption(subjectOption())
      .addOption(allSubjectsOption(action))
      .option('--expect-hold <hold>', 'the hold that this may end: trip@<time>, none or any', parseExpectedHold)
      .action((name: string, flags: HoldFlags) => act(action, name, flags));
  const forever = (): Option => new Option('--forever', 'until it is reset').conflicts('for');

  addBrowse(program, 'breaker', breakerTable, breakerDetail).addOption(subjectOption());
  add('trip', 'hold a breaker open: refuse its calls').addOption(forOption()).addOption(forever());
  add('bypass', 'hold a breaker closed: let its calls through').addOption(forOption()).addOption(forever());
  add('reset', 'close a circuit, and clear its hold and counts').option(
    '--end-holds <code>',
    "with --all-subjects, colleagues' holds to end: the code shown, none or any",
  );
  reading(program, 'holds <breaker>', 'list the subjects that are tripped or bypassed')
    .addOption(prefixOption())
    .action((name: string, flags: Flags) => showBreakerSubjects(name, 'holds', flags));
}
