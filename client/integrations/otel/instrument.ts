import type { Channel } from 'node:diagnostics_channel';
import { context, diag, ROOT_CONTEXT } from '@opentelemetry/api';
import { activities } from '../../core/context.js';
import { sharedByCopies } from '../../core/copies.js';
import { ConfigError } from '../../core/errors.js';
import { detachFrom } from '../../core/timers.js';
import { calls, decisions } from '../../fleet/channels.js';
import { runtimeOf } from '../../fleet/runtime.js';
import type { Switchgear } from '../../gear.js';
import { checkOptions, type InstrumentOptions } from './options.js';
import { Recorder } from './recorder.js';

/** For each client's runtime, what stops its last instrumentation. */
const stops = sharedByCopies('otel.stops', () => new WeakMap<object, () => void>());

/**
 * Reports a client's calls to OpenTelemetry, until the client is closed or the returned function is called. A second
 * call for the same client replaces the first.
 */
export function instrument(gear: Switchgear, options: InstrumentOptions = {}): () => void {
  const runtime = runtimeOf(gear);
  if (!runtime || typeof gear.close !== 'function') {
    throw new ConfigError('gear', 'must be a client from createSwitchgear');
  }
  checkOptions(options);
  // A framework may load the package during its first request, whose trace would then get all of the Redis traffic.
  detachFrom((work) => context.with(ROOT_CONTEXT, work));

  stops.get(runtime)?.();
  const recorder = new Recorder(runtime.id, { ...options });
  const removers = [
    listen(decisions, recorder.decision.bind(recorder)),
    listen(calls, recorder.call.bind(recorder)),
    listen(activities, recorder.activity.bind(recorder)),
  ];
  const stop = (): void => {
    for (const remove of removers.splice(0)) remove();
  };
  removers.push(runtime.onClosed(stop));
  stops.set(runtime, stop);
  return stop;
}

function listen<Message>(channel: Channel, record: (message: Message) => void): () => void {
  const subscriber = (message: unknown): void => {
    try {
      record(message as Message);
    } catch (error) {
      // Node would raise it as an uncaught exception.
      diag.error('Switchgear could not record a call', error);
    }
  };
  channel.subscribe(subscriber);
  return () => void channel.unsubscribe(subscriber);
}
