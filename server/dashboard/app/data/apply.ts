// Makes a change.
import type { BreakerInfo, Hold } from '../../../admin/schemas.js';
import { holdText } from '../model/breaker-status.js';
import { holdOf } from '../model/changes/breaker.js';
import type { Change } from '../model/changes/change.js';
import { bodyOf, type Draft } from '../model/draft.js';
import { count } from '../model/format.js';
import { markOf, type Receipt } from '../model/receipt.js';
import { vanishedFrom } from '../model/replicas.js';
import type { ApiError } from './api.js';
import type { Fleet } from './fleet.js';
import { pathTo, type Target } from './route.js';

const MAY_HAVE_RUN = ['UNREACHABLE', 'OUTCOME_UNKNOWN', 'INTERNAL'];

interface Answer {
  now: number;
  replacedHold?: Hold | null;
  clearedSubjectHolds?: number;
}

export const mayHaveRun = ({ code }: ApiError): boolean => MAY_HAVE_RUN.includes(code);

function send(fleet: Fleet, { method, target, route }: Change, body: object): Promise<Answer> {
  return fleet.api
    .send<Answer>(method, pathTo(target, route), body)
    .finally(() => fleet.changed(target.kind, target.name));
}

function replicasOf(fleet: Fleet, target: Target): Receipt['replicas'] {
  const declarations = fleet.catalogs[target.kind].find(target.name)?.info.declarations ?? [];
  const labels = new Set(declarations.flatMap(({ replicas }) => replicas));
  const live = fleet.replicas?.items.filter(({ label }) => labels.has(label)) ?? [];
  return [...live, ...vanishedFrom(fleet.replicas, target)];
}

/** `steps` are made after the change. One that fails is noted in the receipt, since the change itself stands. */
export async function apply(
  fleet: Fleet,
  change: Change,
  draft: Draft,
  reason: string,
  steps: Change[],
): Promise<Receipt> {
  const answer = await send(fleet, change, bodyOf(change, draft, reason));
  const { now: at, replacedHold, clearedSubjectHolds } = answer;
  const notes = replacedHold ? [`It ended this hold: ${holdText(replacedHold, at)}.`] : [];
  if (clearedSubjectHolds) notes.push(`It cleared the holds of ${count(clearedSubjectHolds, 'subject')}.`);
  for (const step of steps) {
    try {
      await send(fleet, step, { reason });
      notes.push(`${step.verb}: done.`);
    } catch (error) {
      notes.push(
        `${step.verb} ${mayHaveRun(error as ApiError) ? 'may have ' : ''}failed: ${(error as Error).message}.`,
      );
    }
  }
  const mark = markOf(change, draft, answer);
  return {
    ...draft,
    change,
    at,
    mark,
    notes,
    dataId: fleet.replicas?.dataId,
    replicas: replicasOf(fleet, change.target),
  };
}

/** The same change, expecting the hold that there is now. */
export async function withPresentHold({ api }: Fleet, change: Change): Promise<Change> {
  return { ...change, hold: holdOf(await api.get<BreakerInfo>(pathTo(change.target)), change.target) };
}
