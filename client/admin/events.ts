import { Type } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { ConfigError } from '../core/errors.js';
import { contain } from '../core/events.js';
import type { Message } from '../redis/store.js';
import { parseRecord } from './audit.js';
import type { Desk } from './desk.js';
import type { AdminEvent } from './schemas.js';

const State = Type.Union([Type.Literal('closed'), Type.Literal('open'), Type.Literal('half-open')]);
const Transition = Type.Object({
  name: Type.String(),
  subject: Type.Optional(Type.String()),
  from: State,
  to: State,
  cause: Type.String(),
});

function toEvent(message: Message, now: number): AdminEvent | undefined {
  const { type } = message;
  if (type === 'config' || type === 'fleet') return { type, now };
  if (type === 'audit') return { type, record: parseRecord(message.id, message.record), now };
  if (type !== 'breaker' || !Check(Transition, message)) return undefined;
  const { name, subject = null, from, to, cause } = message;
  return from === to ? undefined : { type: 'stateChange', name, subject, from, to, cause, now };
}

export function currentHealth({ runtime, store }: Desk): AdminEvent {
  return { type: store.isDown(runtime.fleetKeys.meta) ? 'degraded' : 'ready', now: runtime.now() };
}

/** Calls `listener` for each event, until the function it returns is called. */
export function watch({ runtime, store }: Desk, listener: (event: AdminEvent) => unknown): () => void {
  if (typeof listener !== 'function') throw new ConfigError('listener', 'must be a function');
  const deliver = (eventAt: (now: number) => AdminEvent | undefined): void =>
    contain(
      () => {
        const event = eventAt(runtime.now());
        return event && listener(event);
      },
      (err) => runtime.events.log('error', { err }, 'An admin event was not delivered'),
    );
  const onMessage = (message: Message): void => deliver((now) => toEvent(message, now));
  const onReady = (): void => deliver((now) => ({ type: 'ready', now }));
  store.on('message', onMessage).on('subscribed', onReady);
  const stops = [
    () => store.off('message', onMessage).off('subscribed', onReady),
    runtime.events.on('recovered', onReady),
    runtime.events.on('degraded', () => deliver((now) => ({ type: 'degraded', now }))),
  ];
  return () => {
    for (const stop of stops) stop();
  };
}
