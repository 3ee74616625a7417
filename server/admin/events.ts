// Turns the fleet's messages, and the client's own outages, into the events that operators watch.
import { ConfigError } from '../../client/core/errors.js';
import { contain } from '../../client/core/events.js';
import type { Message } from '../../client/fleet/messages.js';
import { parseRecord } from './audit.js';
import type { AdminContext } from './context.js';
import { explain } from './errors.js';
import type { AdminEvent } from './schemas.js';

export function currentHealth({ runtime, store }: AdminContext): AdminEvent {
  const now = runtime.now();
  if (!store.isDown(runtime.fleetKeys.meta)) return { type: 'ready', now };
  return { type: 'degraded', reason: explain(runtime.outageReason), now };
}

/** Calls `listener` for each event, until the function it returns is called. */
export function watch({ runtime, store }: AdminContext, listener: (event: AdminEvent) => unknown): () => void {
  if (typeof listener !== 'function') throw new ConfigError('listener', 'must be a function');
  const deliver = (eventAt: (now: number) => AdminEvent): void =>
    contain(
      () => listener(eventAt(runtime.now())),
      (err) => runtime.events.log('error', { err }, 'An admin event was not delivered'),
    );
  const onCircuit = ({ name, subject, from, to, cause }: Message<'circuit'>): void => {
    if (from !== to) deliver((now) => ({ type: 'stateChange', name, subject: subject ?? null, from, to, cause, now }));
  };
  const onChange = ({ type }: Message<'config' | 'fleet'>): void => deliver((now) => ({ type, now }));
  const onAudit = ({ id, record }: Message<'audit'>): void =>
    deliver((now) => ({ type: 'audit', record: parseRecord(id, record), now }));
  const onReady = (): void => deliver((now) => ({ type: 'ready', now }));
  const { messages } = runtime;
  messages.on('circuit', onCircuit).on('config', onChange).on('fleet', onChange).on('audit', onAudit);
  store.on('subscribed', onReady);
  const stops = [
    () => messages.off('circuit', onCircuit).off('config', onChange).off('fleet', onChange).off('audit', onAudit),
    () => store.off('subscribed', onReady),
    runtime.events.on('recovered', onReady),
    runtime.events.on('degraded', ({ reason }) =>
      deliver((now) => ({ type: 'degraded', reason: explain(reason), now })),
    ),
  ];
  return () => {
    for (const stop of stops) stop();
  };
}
