import type { BreakerMessage } from '../breaker/control.js';
import { ConfigError } from '../core/errors.js';
import type { Message } from '../redis/store.js';
import { parseRecord } from './audit.js';
import type { Desk } from './desk.js';
import type { AdminEvent } from './schemas.js';

function toEvent(message: Message, now: number): AdminEvent | undefined {
  const { type } = message;
  if (type === 'config' || type === 'fleet') return { type, now };
  if (type === 'audit') return { type, record: parseRecord(message.id, message.record), now };
  if (type !== 'breaker') return undefined;
  const { name, subject = null, from, to, cause } = message as unknown as BreakerMessage;
  return from === to ? undefined : { type: 'stateChange', name, subject, from, to, cause, now };
}

export function currentHealth({ runtime, store }: Desk): AdminEvent {
  return { type: store.isDown(runtime.fleetKeys.meta) ? 'degraded' : 'ready', now: runtime.now() };
}

/** Calls `listener` for each event, until the function it returns is called. */
export function watch({ runtime, store }: Desk, listener: (event: AdminEvent) => unknown): () => void {
  if (typeof listener !== 'function') throw new ConfigError('listener', 'must be a function');
  const deliver = (event: AdminEvent | undefined): void => {
    if (!event) return;
    new Promise((resolve) => resolve(listener(event))).catch((err) =>
      runtime.events.log('error', { err }, 'An admin event listener failed'),
    );
  };
  const onMessage = (message: Message): void => deliver(toEvent(message, runtime.now()));
  const onReady = (): void => deliver({ type: 'ready', now: runtime.now() });
  store.on('message', onMessage).on('subscribed', onReady);
  const stops = [
    () => store.off('message', onMessage).off('subscribed', onReady),
    runtime.events.on('recovered', onReady),
    runtime.events.on('degraded', () => deliver({ type: 'degraded', now: runtime.now() })),
  ];
  return () => {
    for (const stop of stops) stop();
  };
}
