// `switchgear/otel`: listens to what the policies publish on diagnostics channels, and reports it to OpenTelemetry.

import type { Channel } from 'node:diagnostics_channel';
import {
  context,
  diag,
  type MeterProvider,
  metrics,
  ROOT_CONTEXT,
  type TracerProvider,
  trace,
} from '@opentelemetry/api';
import { Type } from '@sinclair/typebox';
import { type ActivityMessage, activities } from '../../core/context.js';
import { sharedByCopies } from '../../core/copies.js';
import { ConfigError } from '../../core/errors.js';
import { Strict } from '../../core/options.js';
import { detachFrom } from '../../core/timers.js';
import { hasMethod, validate } from '../../core/validate.js';
import { type CallMessage, calls, type DecisionMessage, decisions } from '../../fleet/channels.js';
import { runtimeOf } from '../../fleet/runtime.js';
import type { Switchgear } from '../../gear.js';
import { addActivityEvent, addDecisionSpan, Metrics } from './telemetry.js';

/** Options of `instrument`. */
export interface InstrumentOptions {
  /** Default: the global one. */
  tracerProvider?: TracerProvider | undefined;
  /** Default: the global one. */
  meterProvider?: MeterProvider | undefined;
  /** Put each call's subject on its span. Metrics never carry it. Default false. */
  subjects?: boolean | undefined;
  /** Make no span for a call outside any trace. Default false. */
  requireParentSpan?: boolean | undefined;
}

const OptionsSchema = Strict({
  tracerProvider: Type.Optional(Type.Unknown()),
  meterProvider: Type.Optional(Type.Unknown()),
  subjects: Type.Optional(Type.Boolean()),
  requireParentSpan: Type.Optional(Type.Boolean()),
});

function checkOptions(options: InstrumentOptions): void {
  validate(OptionsSchema, options);
  const { tracerProvider, meterProvider } = options;
  if (tracerProvider !== undefined && !hasMethod(tracerProvider, 'getTracer')) {
    throw new ConfigError('tracerProvider', 'must be a TracerProvider, with a getTracer method');
  }
  if (meterProvider !== undefined && !hasMethod(meterProvider, 'getMeter')) {
    throw new ConfigError('meterProvider', 'must be a MeterProvider, with a getMeter method');
  }
}

const SCOPE = 'switchgear';

/** Activity outside a named pipeline belongs to no client, so every client hears it. These providers and spans have it. */
const recordedIn = sharedByCopies('otel.recordedIn', () => new WeakMap<ActivityMessage, Set<unknown>>());

/** For each client's runtime, what stops its last instrumentation. */
const stops = sharedByCopies('otel.stops', () => new WeakMap<object, () => void>());

/**
 * Reports a client's calls to OpenTelemetry, until the client is closed or the returned function is called. A second
 * call for the same client replaces the first.
 */
export function instrument(gear: Switchgear, options: InstrumentOptions = {}): () => void {
  const runtime = runtimeOf(gear);
  if (!runtime || !hasMethod(gear, 'close')) {
    throw new ConfigError('gear', 'must be a client from createSwitchgear');
  }
  checkOptions(options);
  // A framework may load the package during its first request, whose trace would then get all of the Redis traffic.
  detachFrom((work) => context.with(ROOT_CONTEXT, work));

  stops.get(runtime)?.();
  const removers = record(runtime.id, options);
  const stop = (): void => {
    for (const remove of removers.splice(0)) remove();
  };
  removers.push(runtime.onClosed(stop));
  stops.set(runtime, stop);
  return stop;
}

/** Records one client's messages, each in its caller's async context. Gives the functions that stop it. */
function record(clientId: string, options: InstrumentOptions): (() => void)[] {
  const { tracerProvider, meterProvider, requireParentSpan = false, subjects = false } = options;
  const tracerOf = lastResultOf((provider: TracerProvider) => provider.getTracer(SCOPE));
  const metricsOf = lastResultOf((provider: MeterProvider) => new Metrics(provider.getMeter(SCOPE)));
  // Looked up each time: a meter taken before the SDK starts would never record anything.
  const currentMeterProvider = (): MeterProvider => meterProvider ?? metrics.getMeterProvider();

  function onDecision(decision: DecisionMessage): void {
    if (decision.clientId !== clientId) return;
    metricsOf(currentMeterProvider()).recordDecision(decision);
    if (requireParentSpan && trace.getActiveSpan() === undefined) return;
    addDecisionSpan(tracerOf(tracerProvider ?? trace.getTracerProvider()), decision, subjects);
  }

  function onCall(call: CallMessage): void {
    if (call.clientId === clientId) metricsOf(currentMeterProvider()).recordCall(call);
  }

  function onActivity(activity: ActivityMessage): void {
    if (activity.pipeline && activity.pipeline.clientId !== clientId) return;
    const provider = currentMeterProvider();
    const span = trace.getActiveSpan();
    const done = recordedIn.get(activity) ?? new Set();
    if (!done.has(provider)) metricsOf(provider).recordActivity(activity);
    if (span?.isRecording() && !done.has(span)) addActivityEvent(span, activity);
    recordedIn.set(activity, done.add(provider).add(span));
  }

  return [listen(decisions, onDecision), listen(calls, onCall), listen(activities, onActivity)];
}

function listen<Message>(channel: Channel, onMessage: (message: Message) => void): () => void {
  const subscriber = (message: unknown): void => {
    try {
      onMessage(message as Message);
    } catch (error) {
      // Node would raise it as an uncaught exception.
      diag.error('Switchgear could not record a call', error);
    }
  };
  channel.subscribe(subscriber);
  return () => void channel.unsubscribe(subscriber);
}

/** Calls `create` again only when its argument changes. */
function lastResultOf<Key, Value>(create: (key: Key) => Value): (key: Key) => Value {
  let last: { key: Key; value: Value } | undefined;
  return (key) => {
    if (last === undefined || last.key !== key) last = { key, value: create(key) };
    return last.value;
  };
}
