// What operators do to a circuit. Every function rejects with `RedisFailure` when Redis gives no answer.
import { randomUUID } from 'node:crypto';
import { ConfigError } from '../core/errors.js';
import type { BreakerState } from '../core/events.js';
import type { Runtime } from '../fleet/runtime.js';
import type { Script, Values } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import { Machine } from './machine.js';
import { type Change, keysOf, parseRecord, statusOf } from './record.js';
import type { BreakerStatus } from './types.js';

/** A breaker's own circuit, or one subject's. */
export interface Target {
  name: string;
  subject?: string | undefined;
}

export interface Order {
  /** Absent for until reset. `reset` takes none. */
  forMs?: number | undefined;
  reason?: string | undefined;
  by?: string | undefined;
}

export interface Effect {
  before: BreakerStatus;
  after: BreakerStatus;
}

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

/** What is published for each entry of the history. */
export interface BreakerMessage extends Target, Change {
  type: 'breaker';
}

/** Tells a client's own breakers of its orders, sooner than the message would. */
export const orderListeners = new WeakMap<Runtime, (message: BreakerMessage) => void>();

function call(runtime: Runtime, script: Script, { name, subject }: Target, args?: unknown): Promise<Values> {
  if (!runtime.store) throw new ConfigError('redis', "must be a real Redis for operators' actions, not 'memory'");
  return runtime.store.call(script, keysOf(runtime.keys.of('breaker', name, subject)), 0, args);
}

function describe({ name, subject }: Target, text: unknown, now: unknown): BreakerStatus {
  const record = parseRecord(text);
  return statusOf(name, subject, record && new Machine(record).advance(now as number).record);
}

/** Writes nothing. */
export async function inspect(runtime: Runtime, target: Target): Promise<BreakerStatus> {
  const [now, record] = await call(runtime, scripts.breakerRead, target, 0);
  return describe(target, record, now);
}

/** Newest first. Redis keeps 100 entries for a breaker's own circuit, and 10 for a subject's. */
export async function history(runtime: Runtime, target: Target, limit = 100): Promise<HistoryEntry[]> {
  const [, , ...entries] = await call(runtime, scripts.breakerRead, target, limit);
  return entries.map((text) => {
    const change: Change = JSON.parse(text as string);
    const { at, from, to, cause, replica = null, error = null, reason = null, by = null } = change;
    return { at, from, to, cause, replica, error, reason, by };
  });
}

/** A lone surrogate would make the script's JSON parser fail the whole batch. */
const wellFormed = (text: string | undefined): string | undefined => (text ? Buffer.from(text).toString() : undefined);

async function command(action: string, runtime: Runtime, target: Target, order: Order): Promise<Effect> {
  const { name, subject } = target;
  const [now, before, after, ...changes] = await call(runtime, scripts.breakerCommand, target, {
    name,
    subject,
    token: randomUUID(),
    action,
    forMs: order.forMs ?? undefined,
    reason: wellFormed(order.reason),
    by: wellFormed(order.by),
  });
  for (const change of changes) {
    orderListeners.get(runtime)?.({ ...JSON.parse(change as string), type: 'breaker', name, subject });
  }
  return { before: describe(target, before, now), after: describe(target, after, now) };
}

/** Holds the circuit open until it is reset, or for `forMs` and then half-open. */
export function trip(runtime: Runtime, target: Target, order: Order = {}): Promise<Effect> {
  return command('trip', runtime, target, order);
}

/** Holds the circuit closed until it is reset, or for `forMs`. */
export function bypass(runtime: Runtime, target: Target, order: Order = {}): Promise<Effect> {
  return command('bypass', runtime, target, order);
}

/** Closes the circuit, and clears its hold and counts. */
export function reset(runtime: Runtime, target: Target, order: Omit<Order, 'forMs'> = {}): Promise<Effect> {
  return command('reset', runtime, target, order);
}
