import type { MeterProvider, TracerProvider } from '@opentelemetry/api';
import { Type } from '@sinclair/typebox';
import { ConfigError } from '../../core/errors.js';
import { Strict } from '../../core/options.js';
import { validate } from '../../core/validate.js';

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

export function checkOptions(options: InstrumentOptions): void {
  validate(OptionsSchema, options);
  const { tracerProvider, meterProvider } = options;
  if (tracerProvider !== undefined && typeof tracerProvider?.getTracer !== 'function') {
    throw new ConfigError('tracerProvider', 'must be a TracerProvider, with a getTracer method');
  }
  if (meterProvider !== undefined && typeof meterProvider?.getMeter !== 'function') {
    throw new ConfigError('meterProvider', 'must be a MeterProvider, with a getMeter method');
  }
}
