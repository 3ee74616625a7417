import { type MeterProvider, metrics, type Tracer, type TracerProvider, trace } from '@opentelemetry/api';
import type { ActivityMessage } from '../../core/context.js';
import { sharedByCopies } from '../../core/copies.js';
import type { CallMessage, DecisionMessage } from '../../fleet/channels.js';
import { Metrics } from './metrics.js';
import type { InstrumentOptions } from './options.js';
import { addActivityEvent, addDecisionSpan } from './spans.js';

const SCOPE = 'switchgear';

/** Activity outside a named pipeline belongs to no client, so every recorder hears it. These have it already. */
const recordedIn = sharedByCopies('otel.recordedIn', () => new WeakMap<ActivityMessage, Set<unknown>>());

/** Turns one client's messages into spans, events and metrics. Its methods run in the caller's async context. */
export class Recorder {
  readonly #tracerOf = lastResultOf((provider: TracerProvider): Tracer => provider.getTracer(SCOPE));
  readonly #metricsOf = lastResultOf((provider: MeterProvider) => new Metrics(provider.getMeter(SCOPE)));

  constructor(
    private readonly clientId: string,
    private readonly options: InstrumentOptions,
  ) {}

  decision(message: DecisionMessage): void {
    if (message.clientId !== this.clientId) return;
    this.#metricsOf(this.#meterProvider).recordDecision(message);
    const { tracerProvider = trace.getTracerProvider(), requireParentSpan, subjects = false } = this.options;
    if (requireParentSpan && trace.getActiveSpan() === undefined) return;
    addDecisionSpan(this.#tracerOf(tracerProvider), message, subjects);
  }

  call(message: CallMessage): void {
    if (message.clientId === this.clientId) this.#metricsOf(this.#meterProvider).recordCall(message);
  }

  activity(message: ActivityMessage): void {
    if (message.pipeline && message.pipeline.clientId !== this.clientId) return;
    const [provider, span] = [this.#meterProvider, trace.getActiveSpan()];
    const done = recordedIn.get(message) ?? new Set();
    if (!done.has(provider)) this.#metricsOf(provider).recordActivity(message);
    if (span?.isRecording() && !done.has(span)) addActivityEvent(span, message);
    recordedIn.set(message, done.add(provider).add(span));
  }

  /** Looked up each time: a meter taken before the SDK starts would record nothing, for good. */
  get #meterProvider(): MeterProvider {
    return this.options.meterProvider ?? metrics.getMeterProvider();
  }
}

/** Calls `create` again only when its argument changes. */
function lastResultOf<Key, Value>(create: (key: Key) => Value): (key: Key) => Value {
  let last: { key: Key; value: Value } | undefined;
  return (key) => {
    if (last === undefined || last.key !== key) last = { key, value: create(key) };
    return last.value;
  };
}
