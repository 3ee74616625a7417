// What the commands of all three kinds of policy share: how a status is laid out, and how policies are listed.
import type { Command } from 'commander';
import type { PolicyInfo, ReplicaList, VanishedReplica } from '../admin/schemas.js';
import { ago, joinPresent, number, shortList, signedText, withReason } from '../describe/format.js';
import { notReachedText } from '../describe/patches.js';
import { caveatsOf, statusOf } from '../describe/policy.js';
import { VANISHED_MEANING, vanishedFrom } from '../describe/replicas.js';
import { settingsText } from '../describe/settings.js';
import {
  type InfoByKind,
  type Kind,
  NOTHING_STORED,
  needsAttention,
  type Status,
  type Target,
} from '../describe/status.js';
import { call, Failure, list, pathOf } from './api.js';
import { type Flags, reading } from './input.js';
import { say, show } from './output.js';
import { facts, joined, Line, type Part, sections, shellWord, styled, table, timestamp } from './terminal.js';

const COLOURS = { bad: 'red', warn: 'yellow', note: 'yellow', ok: 'green', idle: 'dim' } as const;

/** The words of a state that needs attention are in capitals, so that it stands out without colour too. */
export function badge(status: Status): Line {
  const capitals = status.label.replace(/\b[a-z]+\b/gi, (word) => word.toUpperCase());
  return styled(COLOURS[status.tone], needsAttention(status) ? capitals : status.label);
}

/** What a status says beyond its label, and then those of `more` that it has not said. */
export function explained({ why, reason, next, also }: Status, ...more: (string | false | null)[]): string {
  return joinPresent([...new Set([why && withReason(why, reason), next, also, ...more])], '. ');
}

/** The same for a policy, with all that is unusual about it. */
export function notesOf(policy: InfoByKind[Kind], ...more: string[]): string {
  const { patch, declarations } = policy;
  return explained(
    statusOf(policy, timestamp),
    ...more,
    ...caveatsOf(policy),
    patch && `Patched: ${settingsText(patch.options)}`,
    declarations.length > 1 && 'Declarations differ',
  );
}

export const stateOf = (policy: InfoByKind[Kind]): Line => badge(statusOf(policy, timestamp));

export function titled({ name, subject, member, allSubjects }: Omit<Target, 'kind'>): string {
  if (allSubjects) return `${name} [all subjects]`;
  if (!subject) return name;
  return member ? `${name} [${subject}, member ${member}]` : `${name} [${subject}]`;
}

/** The first lines about a policy or subject. If nothing is stored for it, they say how to find the right one. */
export function headline(target: Target, status: Status, explanation = explained(status)): Part[] {
  const finder = target.kind === 'limiter' ? 'top' : `subjects ${target.kind}`;
  return [
    Line.of(styled('bold', titled(target)), ': ', badge(status)),
    explanation,
    status.label === NOTHING_STORED.label && `To find subjects: switchgear ${finder} ${shellWord(target.name)}`,
  ].filter(Boolean);
}

export function patchTable(policy: PolicyInfo): Part[] {
  const fields = policy.patch?.fields ?? [];
  const rows = table(fields, {
    PATCH: ({ field, value }) => settingsText({ [field]: value }),
    SET: (field) => signedText(field, policy.now),
  });
  return [...rows, ...fields.flatMap(({ field }) => notReachedText(policy, field) ?? [])];
}

/** The part of a policy's page that every kind has. */
export function policyDetail(policy: PolicyInfo): Part[] {
  const totals = Object.entries(policy.counters).map(([name, value]) => `${name} ${number(value)}`);
  return sections(
    facts({ Options: settingsText(policy.options), Totals: joined(totals) }),
    patchTable(policy),
    table(policy.declarations, {
      REPLICAS: ({ replicas }) => shortList(replicas) || 'none live',
      DECLARED: ({ options, patchIgnored }) =>
        joined([settingsText(options) || 'defaults', patchIgnored && 'ignores the patch']),
    }),
  );
}

/** Adds the command that lists the policies of one kind, or shows one of them. */
export function addBrowse<Item, Detail>(
  program: Command,
  kind: Kind,
  listView: (items: Item[]) => Part[],
  detailView: (detail: Detail) => Part[],
): Command {
  return reading(program, `${kind}s [name]`, `list the ${kind}s, or show one in full`)
    .option('--prefix <text>', 'list only the names that start with this')
    .action(async (name: string | undefined, { subject, prefix, ...flags }: Flags) => {
      if (name !== undefined) {
        return show(flags, await call<Detail>('GET', pathOf(kind, name), { query: { subject } }), detailView);
      }
      if (subject !== undefined) throw new Failure('USAGE', `--subject needs the name of a ${kind}`);
      const page = await list<Item>(`/v1/${kind}s`, { prefix });
      show(flags, page, ({ items }) => (items.length > 0 ? listView(items) : [`No ${kind}s.`]));
    });
}

export function lastSeen(vanished: VanishedReplica[], now: number): string {
  return shortList(vanished.map(({ label, lastSeenAt }) => `${label} (last seen ${ago(lastSeenAt, now)})`));
}

/** After a change, names the policy's replicas that may still run without it. It never fails the command. */
export async function warnOfVanished(kind: Kind, name: string): Promise<void> {
  try {
    const fleet = await call<ReplicaList>('GET', '/v1/replicas');
    const missed = vanishedFrom(fleet, { kind, name });
    if (missed.length > 0) say(`warning: this may not reach ${lastSeen(missed, fleet.now)}. ${VANISHED_MEANING}`);
  } catch (error) {
    say(`warning: stored, but could not check for vanished replicas: ${(error as Error).message}`);
  }
}
