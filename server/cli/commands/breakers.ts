import { type Command, InvalidArgumentError, Option } from 'commander';
import type { BreakerChange, BreakerDetail, Hold } from '../../admin/schemas.js';
import { call, Failure, pathOf } from '../api.js';
import { bodyOf, changing, type Flags, forOption, subjectOption } from '../input.js';
import { show } from '../output.js';
import { warnOfVanished } from '../vanished.js';
import { breakerSummary, isUnknownSubject, replacedHolds, subjectsLeft } from '../views/breakers.js';
import { nothingStored } from '../views/common.js';

interface HoldFlags extends Flags {
  allSubjects?: boolean;
  /** `false` expects no hold. Commander would turn `null` into an empty string. */
  expectHold?: Pick<Hold, 'type' | 'since'> | false;
}

function parseExpectedHold(typed: string): HoldFlags['expectHold'] {
  const text = typed.trim().toLowerCase();
  if (text === 'none') return false;
  const [, type, since] = /^(trip|bypass)@(\d{1,14})$/.exec(text) ?? [];
  if (!type) throw new InvalidArgumentError('It must be none, or a hold as `switchgear breakers <name>` shows it.');
  return { type: type as Hold['type'], since: Number(since) };
}

async function act(action: string, name: string, flags: HoldFlags): Promise<void> {
  const { subject, allSubjects, expectHold } = flags;
  if (action === 'bypass' && flags.for === undefined && !flags.forever) {
    throw new Failure('USAGE', 'A bypass turns protection off, so it needs an end', 'Add --for 30m, or --forever.');
  }
  const query = { subject };
  // A mistyped subject is closed before and after a reset, which would look like success.
  const isUnknown =
    subject !== undefined && isUnknownSubject(await call<BreakerDetail>('GET', pathOf('breaker', name), { query }));
  const body = { ...bodyOf(flags), allSubjects, expectedHold: expectHold === false ? null : expectHold };
  const circuit = await call<BreakerChange>('POST', pathOf('breaker', name, action), { query, body });

  show(flags, circuit, () => {
    if (isUnknown && action === 'reset') return nothingStored('breaker', circuit);
    return [
      ...breakerSummary(circuit),
      ...subjectsLeft(circuit),
      ...replacedHolds(circuit, action),
      ...(isUnknown ? ['Nothing was stored for this subject before. If it has had calls, check its spelling.'] : []),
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

export function addBreakerActions(program: Command): void {
  const add = (action: string, description: string): Command =>
    changing(program, `${action} <breaker>`, description)
      .addOption(subjectOption())
      .addOption(allSubjectsOption(action))
      .option('--expect-hold <hold>', 'change nothing unless this is its hold: none, or trip@<time>', parseExpectedHold)
      .action((name: string, flags: HoldFlags) => act(action, name, flags));
  const forever = (): Option => new Option('--forever', 'until it is reset').conflicts('for');

  add('trip', 'hold a breaker open: refuse its calls').addOption(forOption()).addOption(forever());
  add('bypass', 'hold a breaker closed: let its calls through').addOption(forOption()).addOption(forever());
  add('reset', 'close a circuit, and clear its hold and counts');
}
