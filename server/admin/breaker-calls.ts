// What operators do to circuits. All of it rejects with `RedisFailure` if Redis is down.

import {
  type AllSubjectsRecord,
  type CircuitRecord,
  describeHold,
  describeTrip,
  type Hold,
  inForce,
  statusOf,
  underAllSubjects,
  withBreakerHold,
} from '../../client/breaker/record.js';
import * as script from '../../client/breaker/script.js';
import { StateMachine } from '../../client/breaker/state-machine.js';
import type { BreakerHold, BreakerStatus, BreakerTrip } from '../../client/breaker/types.js';
import { SwitchgearError } from '../../client/core/errors.js';
import type { BreakerState } from '../../client/core/events.js';
import type { Connected } from '../../client/fleet/runtime.js';

export type { Command, Target } from '../../client/breaker/script.js';

/** A transition, or a change of hold, in which case `from` and `to` may be the same. */
export interface HistoryEntry {
  at: number;
  from: BreakerState;
  to: BreakerState;
  cause: string;
  replica: string | null;
  error: string | null;
  reason: string | null;
  by: string | null;
}

export interface Inspection {
  status: BreakerStatus;
  /** The same, without the breaker's hold. */
  own: BreakerStatus;
  /** False if Redis has no record of the circuit. */
  stored: boolean;
  outage: (BreakerTrip & { failedProbes: number }) | null;
  /** Newest first. Redis keeps 100 entries for a breaker, and 10 for a subject. */
  history: HistoryEntry[];
}

/** What a command replaced. */
export interface Replaced {
  state?: BreakerState;
  hold: BreakerHold | null;
}

/** Writes nothing. Without `all`, a subject is shown as its own record has it. */
export async function inspect(
  { runtime, store }: Connected,
  { name, subject }: script.Target,
  historyLength = 0,
  all?: AllSubjectsRecord,
): Promise<Inspection> {
  const { now, record, history } = await script.read(store, runtime.keys.of('breaker', name, subject), historyLength);
  const own = record && new StateMachine(record).advance(now).record;
  const status = statusOf(name, subject, subject === undefined ? own : underAllSubjects(own, all, now));
  return {
    status,
    own: statusOf(name, subject, own),
    stored: own !== undefined,
    outage: own && status.state !== 'closed' ? outageOf(own) : null,
    history: history.map(({ at, from, to, cause, replica = null, error = null, reason = null, by = null }) => {
      return { at, from, to, cause, replica, error, reason, by };
    }),
  };
}

/** A probe never begins an outage, so a record that has only a failed probe does not show the start. */
function outageOf({ state, lastTrip, outage }: CircuitRecord): Inspection['outage'] {
  if (state === 'closed' || lastTrip === undefined) return null;
  if (outage) return { ...describeTrip(outage), failedProbes: outage.failedProbes };
  return lastTrip.cause.startsWith('probe-') ? null : { ...describeTrip(lastTrip), failedProbes: 0 };
}

/** What applies to all of a breaker's subjects. A hold that has lapsed is left out. */
export async function inspectAll({ runtime, store }: Connected, name: string): Promise<AllSubjectsRecord> {
  const [all, { now, record }] = await Promise.all([
    script.readAllSubjects(store, script.allSubjectsKey(runtime, name)),
    script.read(store, runtime.keys.of('breaker', name)),
  ]);
  return withBreakerHold(all, record && new StateMachine(record).advance(now).record.hold, now);
}

/** The hold on a breaker's subjects alone, which only stored data or an export file can have. */
export async function subjectsOnlyHold({ runtime, store }: Connected, name: string): Promise<BreakerHold | null> {
  const all = await script.readAllSubjects(store, script.allSubjectsKey(runtime, name));
  return describeHold(inForce(all?.hold, runtime.now()));
}

/** Trips, bypasses or resets a circuit. The client's own breakers follow before this resolves. */
export async function command(client: Connected, target: script.Target, change: script.Command): Promise<Replaced> {
  const { name, subject } = target;
  const { found, made } = await script.command(client, target, change);
  if (made.length === 0) throw conflict(found.hold ?? change.inheritedHold);
  for (const each of made) client.runtime.messages.emit('ownCircuit', { ...each, type: 'breaker', name, subject });
  return { state: found.state, hold: describeHold(found.hold) };
}

/** Changes the record of all subjects. The client's own breakers follow before this resolves. */
export async function commandAll(client: Connected, name: string, change: script.Command): Promise<Replaced> {
  const { found, record } = await script.commandAll(client, name, change);
  if (record === undefined) throw conflict(found);
  client.runtime.messages.emit('allSubjects', { type: 'subjects', name, record });
  return { hold: describeHold(found) };
}

export function conflict(hold: Hold | BreakerHold | undefined): SwitchgearError {
  const by = hold?.by ? ` by ${JSON.stringify(hold.by)}` : '';
  const found = hold ? `a ${hold.type}${by} since ${new Date(hold.since).toISOString()}` : 'no hold';
  return new SwitchgearError(
    'CONFLICT',
    `The hold is not the expected one, so nothing was changed. There is now ${found}`,
  );
}
