import type { PolicyKind } from '../../client/core/events.js';
import { everyHold, type HoldTarget } from './breaker-holds.js';
import { type Entry, readEntry } from './catalog.js';
import type { AdminContext } from './context.js';
import { control } from './limiter-calls.js';
import { sweepRange } from './ranges.js';
import { readRoster } from './roster.js';
import type { ExportDocument, ExportEntry, Hold } from './schemas.js';

export function holdEntry({ name, subject, allSubjects }: HoldTarget, hold: Hold): ExportEntry {
  const { type, by, reason, since: at, expiresAt } = hold;
  const target = allSubjects ? { allSubjects } : subject !== undefined && { subject };
  return { type, kind: 'breaker', name, ...target, by, reason, at, expiresAt };
}

export function patchEntries(kind: PolicyKind, { name, patch }: Entry): ExportEntry[] {
  return patch.map(({ path, value, by, reason, at, expiresAt }) => {
    return { type: 'patch', kind, name, path, value, by, reason, at, expiresAt };
  });
}

/** A subject's override and ban. */
export async function readControlEntries(context: AdminContext, name: string, subject: string): Promise<ExportEntry[]> {
  const { after } = await control(context, { name, subject });
  return (['override', 'ban'] as const).flatMap((type) => {
    const part = after[type];
    if (!part) return [];
    const { by = null, reason = null, at, expiresAt = null } = part;
    const limits = type === 'override' && { limits: after.override?.limits };
    return [{ type, kind: 'limiter', name, subject, ...limits, by, reason, at, expiresAt }];
  });
}

/** Follows the override index, so it needs no scan. A change that is made meanwhile may be missed. */
export async function exportAll(context: AdminContext): Promise<ExportDocument> {
  const [holds, roster] = await Promise.all([everyHold(context), readRoster(context)]);
  const entries = holds.map(({ hold, ...target }) => holdEntry(target, hold));
  for await (const marks of sweepRange(context, context.runtime.fleetKeys.marks, '')) {
    const page = marks.map(async (mark) => {
      const [kind, name, what, subject] = mark.split(':').map(decodeURIComponent) as [
        PolicyKind,
        string,
        string,
        string,
      ];
      if (what === 'subject') return readControlEntries(context, name, subject);
      const policy = what === 'patch' && (await readEntry(context, kind, name, roster));
      return policy ? patchEntries(kind, policy) : [];
    });
    entries.push(...(await Promise.all(page)).flat());
  }
  return { version: 1, exportedAt: context.runtime.now(), entries };
}
