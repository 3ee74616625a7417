// Whether replicas are in touch, whether a change has reached them, and whether Redis has lost data.
import type { ReplicaInfo, ReplicaList, VanishedReplica } from '../admin/schemas.js';
import { isSilent } from '../admin/silence.js';
import { count, number, shortList, type TimeFormat } from './format.js';
import type { Status, Target, Tone } from './status.js';

/** After this long, a loss of data is no longer news. */
const LOSS_SHOWN_MS = 24 * 3_600_000;

export const VANISHED: Status = { tone: 'bad', label: 'Vanished' };

export const VANISHED_MEANING =
  'A vanished replica stopped reporting without leaving. It has died, or still serves calls and gets none of your changes.';

export const LOSS_MEANING = 'Holds, patches, overrides, bans and assigned plans from before then may be gone.';

export type DataLoss = Pick<ReplicaList, 'dataLostAt' | 'restoredFrom' | 'now'>;

const isNews = ({ dataLostAt, now }: DataLoss): boolean => dataLostAt !== null && now - dataLostAt < LOSS_SHOWN_MS;

/** When Redis lost data, if that is still news and no export has been imported to mend it. */
export function recentLossAt(loss: DataLoss): number | undefined {
  return isNews(loss) && loss.restoredFrom === null ? Number(loss.dataLostAt) : undefined;
}

/** What is left to say of a loss once an export has been imported. */
export function restoredText(loss: DataLoss, time: TimeFormat): string | undefined {
  if (!isNews(loss) || loss.restoredFrom === null) return undefined;
  const gap = `Changes made between then and the loss of data at ${time(Number(loss.dataLostAt))} may be missing.`;
  return `Restored from an export made at ${time(loss.restoredFrom)}. ${gap}`;
}

export const silentText = (total: number): string => `${count(total, 'replica is', 'replicas are')} silent`;

const outdatedText = (total: number): string =>
  `${count(total, 'replica keeps its', 'replicas keep their')} old policies`;

export const vanishedText = (total: number): string => `${count(total, 'replica has', 'replicas have')} vanished`;

/** What is wrong with the fleet as a whole, whatever its policies' states. The worst thing is named. */
export function fleetTrouble(list: ReplicaList): string | undefined {
  const { items, vanished, now } = list;
  const silent = items.filter((replica) => isSilent(replica, now)).length;
  const ignoring = items.filter(({ ignoredPatches }) => ignoredPatches.length > 0).length;
  if (recentLossAt(list) !== undefined) return 'Redis has lost data';
  if (vanished.length > 0) return vanishedText(vanished.length);
  if (silent > 0) return silentText(silent);
  if (ignoring > 0) return `${count(ignoring, 'replica ignores', 'replicas ignore')} a patch`;
  const outdated = items.filter(({ configProblem }) => configProblem !== undefined).length;
  if (outdated > 0) return outdatedText(outdated);
  return items.length === 0 ? 'No replica is live' : undefined;
}

export function replicaStatus(replica: ReplicaInfo, { revision, now }: ReplicaList): Status {
  if (isSilent(replica, now)) return { tone: 'bad', label: 'Silent' };
  if (replica.revision !== revision) return { tone: 'warn', label: 'Behind' };
  if (replica.configProblem !== undefined) return { tone: 'warn', label: 'Old policies' };
  if (replica.ignoredPatches.length > 0) return { tone: 'warn', label: 'Ignores a patch' };
  return { tone: 'ok', label: 'Up to date' };
}

/** One sentence for each reason why replicas could not load their new policies. */
export function configProblems(replicas: readonly ReplicaInfo[]): string[] {
  const problems = new Set(replicas.flatMap(({ configProblem }) => configProblem ?? []));
  return [...problems].map((problem) => {
    const labels = replicas.filter(({ configProblem }) => configProblem === problem).map(({ label }) => label);
    return `${outdatedText(labels.length)}: ${shortList(labels)}. ${problem}`;
  });
}

/** The vanished replicas that may still be running this policy. */
export function vanishedFrom(list: ReplicaList | undefined, { kind, name }: Target): VanishedReplica[] {
  const same = (policy: Target): boolean => policy.kind === kind && policy.name === name;
  return list?.vanished.filter(({ declared }) => declared?.some(same) ?? true) ?? [];
}

/** Whether a change has reached one replica. */
export interface Uptake {
  tone: Tone;
  text: string;
}

export function patchUptake(replica: ReplicaInfo, { revision }: ReplicaList, ignores: boolean): Uptake {
  if (replica.revision !== revision) return { tone: 'warn', text: `still on revision ${replica.revision}` };
  return ignores ? { tone: 'bad', text: 'ignores the patch' } : { tone: 'ok', text: `on revision ${revision}` };
}

export function inEffectText(reached: number, total: number): string {
  return `In effect on ${number(reached)} of ${count(total, 'replica')}.`;
}
