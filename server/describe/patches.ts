// What has become of a policy's patch, and of each patched option.

import type { LimiterInfo, PatchedField, PolicyInfo } from '../admin/schemas.js';
import { count, joinPresent, number, shortList } from './format.js';
import { type Setting, settingsOf } from './settings.js';
import type { InfoByKind, Kind, Status } from './status.js';

export interface Patched extends Setting {
  kind: Kind;
  info: InfoByKind[Kind];
  signed: PatchedField | undefined;
  /** What the commonest declaration says, unless it leaves the option to its default. */
  declared: Setting | undefined;
  /** Whether the commonest declaration runs it. */
  running: boolean;
  /** Whom it does not reach, as a sentence. */
  notReached: string | undefined;
  status: Status;
}

export const isPatchIgnored = ({ declarations }: PolicyInfo): boolean =>
  declarations.some(({ patchIgnored }) => patchIgnored);

/** A replica takes a policy's patch whole or not at all, so one answer covers all of its fields. */
export function patchStatus({ declarations, replicas }: PolicyInfo): Status {
  const ignoring = declarations.filter(({ patchIgnored }) => patchIgnored);
  if (ignoring.length === 0) {
    return replicas > 0 ? { tone: 'ok', label: 'In force' } : { tone: 'idle', label: 'No live replica' };
  }
  const problem = ignoring[0]?.patchProblem ?? 'it does not fit their declaration';
  if (ignoring.length === declarations.length) {
    return { tone: 'bad', label: 'Ignored', why: `Every replica ignores the whole patch: ${problem}` };
  }
  const some = `${number(ignoring.flatMap((declaration) => declaration.replicas).length)} of ${count(replicas, 'replica')}`;
  return { tone: 'warn', label: 'Partly ignored', why: `The whole patch is ignored on ${some}: ${problem}` };
}

/** The calls that do not follow a patched number, if there are any. */
export function notReachedText(info: PolicyInfo, field: string): string | undefined {
  const missed = (info as Partial<LimiterInfo>).notReached?.find((one) => one.field === field);
  if (!missed) return undefined;
  const { plans, takesWithLimits } = missed;
  const calls = [
    plans.length > 0 && `subjects on the ${plans.length === 1 ? 'plan' : 'plans'} ${shortList(plans)}`,
    takesWithLimits && 'calls that set it in their own limits',
  ];
  return `The patch of ${field} does not reach ${joinPresent(calls, ', or ')}.`;
}

/** What every declaration says of `shadow`, or `undefined` if they differ. Going back to it needs no patch. */
export function declaredShadow({ declarations }: PolicyInfo): boolean | undefined {
  const values = new Set(declarations.map(({ options }) => options.shadow === true));
  return values.size === 1 ? values.has(true) : undefined;
}

export function patchedOf(kind: Kind, info: InfoByKind[Kind]): Patched[] {
  const [commonest] = info.declarations;
  const status = patchStatus(info);
  return settingsOf(info.patch?.options).map((setting) => {
    const same = ({ field }: { field: string }): boolean => field === setting.field;
    const notReached = notReachedText(info, setting.field);
    return {
      ...setting,
      kind,
      info,
      signed: info.patch?.fields.find(same),
      declared: settingsOf(commonest?.options).find(same),
      running: commonest?.patchIgnored === false,
      notReached,
      status: notReached && status.tone === 'ok' ? { tone: 'note', label: 'Not for all', why: notReached } : status,
    };
  });
}
