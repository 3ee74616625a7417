import { hasSubscribers } from 'node:diagnostics_channel';
import { diag } from '@opentelemetry/api';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { build } from 'esbuild';
import { ConfigError, fallback } from 'switchgear';
import { instrument } from 'switchgear/otel';
import { expect, onTestFinished, test, vi } from 'vitest';
import tsconfig from '../../tsconfig.json' with { type: 'json' };
import { connect } from '../support/gear.js';
import { createSdk, startSdk } from './sdk.js';

const ignore = () => {};
const always = { when: () => true };
const fail = () => Promise.reject(new Error('down'));
const inMemory = () => connect({ redis: 'memory' });
const listening = () => ['decision', 'call', 'activity'].filter((name) => hasSubscribers(`switchgear:${name}`));
const totalOf = async (sdk, name) => (await sdk.points(name)).reduce((sum, { value }) => sum + value, 0);

test('providers that are passed in replace the global ones', async () => {
  const [global, own, gear] = [startSdk(), createSdk(), await inMemory()];
  instrument(gear, own.providers);
  await global.inSpan('request', () => gear.breaker('db').execute(ignore));
  expect(own.spans().map((span) => span.parentSpanContext)).toEqual([global.spans('request')[0].spanContext()]);
  expect(await totalOf(own, 'switchgear.decisions')).toBe(1);
  expect([global.spans().length, await global.exported()]).toEqual([1, {}]);
});

test('an SDK that starts after instrument gets the calls from then on', async () => {
  const gear = await inMemory();
  instrument(gear);
  const breaker = gear.breaker('db');
  await breaker.execute(ignore);
  const sdk = startSdk();
  await breaker.execute(ignore);
  expect([sdk.spans().length, await totalOf(sdk, 'switchgear.decisions')]).toEqual([1, 1]);
});

test("a client reports only its own policies and pipelines, and a bare policy's activity is recorded once", async () => {
  const [sdk, apart] = [startSdk(), createSdk()];
  const gears = [await inMemory(), await inMemory(), await inMemory(), await inMemory()];
  instrument(gears[0]);
  instrument(gears[1]);
  instrument(gears[2], apart.providers);
  await sdk.inSpan('request', async () => {
    for (const [id, gear] of gears.entries()) {
      await gear.pipeline(`p${id}`, fallback(ignore, always), gear.breaker(`b${id}`)).execute(fail);
    }
    await fallback(ignore, always).execute(fail);
  });
  expect(sdk.traceOf('request')).toEqual(['breaker b0', 'breaker b1']);
  expect(apart.spans().map(({ name }) => name)).toEqual(['breaker b2']);
  const pipelines = sdk.spans('request')[0].events.map(({ attributes }) => attributes['switchgear.pipeline.name']);
  expect(pipelines).toEqual(['p0', 'p1', 'p2', undefined]);
  expect([await totalOf(sdk, 'switchgear.calls'), await totalOf(apart, 'switchgear.calls')]).toEqual([2, 1]);
  expect([await totalOf(sdk, 'switchgear.fallbacks'), await totalOf(apart, 'switchgear.fallbacks')]).toEqual([3, 2]);
});

test("another copy's client is instrumented, and instrumenting it again replaces the first time", async () => {
  const sdk = startSdk();
  vi.resetModules();
  const theirs = { ...(await import('switchgear')), ...(await import('switchgear/otel')) };
  expect(theirs.instrument).not.toBe(instrument);
  const gear = theirs.createSwitchgear({ redis: 'memory' });
  onTestFinished(() => gear.close());
  const stopFirst = theirs.instrument(gear);
  instrument(gear, { subjects: true });
  stopFirst();
  theirs.instrument(await inMemory());
  await sdk.inSpan('request', () =>
    theirs.fallback(ignore, always).execute(() => gear.breaker('db').for('ada').execute(fail)),
  );
  expect(sdk.childrenOf('request').map(({ attributes }) => attributes['switchgear.subject'])).toEqual(['ada']);
  expect([sdk.spans('request')[0].events.length, await totalOf(sdk, 'switchgear.fallbacks')]).toEqual([1, 1]);
});

test('stopping, or closing the client, leaves no subscriber', async () => {
  const [sdk, gear] = [startSdk(), await connect()];
  const stop = instrument(gear);
  expect(listening()).toEqual(['decision', 'call', 'activity']);
  stop();
  await gear.breaker('db').execute(ignore);
  expect([listening(), sdk.spans()]).toEqual([[], []]);
  instrument(gear);
  await gear.close();
  expect(listening()).toEqual([]);
  instrument(gear);
  expect(listening()).toEqual([]);
});

test("a span processor that throws is reported to OpenTelemetry's logger, and the call goes on", async () => {
  const logger = { error: vi.fn(), warn: ignore, info: ignore, debug: ignore, verbose: ignore };
  diag.setLogger(logger);
  onTestFinished(() => diag.disable());
  const broken = new Error('broken');
  const onStart = () => {
    throw broken;
  };
  const gear = await inMemory();
  instrument(gear, { tracerProvider: new NodeTracerProvider({ spanProcessors: [{ onStart }] }) });
  expect(await gear.breaker('db').execute(() => 'ran')).toBe('ran');
  expect(logger.error.mock.calls).toEqual([['Switchgear could not record a call', broken]]);
});

test.each([
  ['gear', () => instrument(undefined)],
  ['gear', (gear) => instrument(gear.limiter('api', { algorithm: 'fixed-window', limit: 1, windowMs: 1 }))],
  ['options', (gear) => instrument(gear, null)],
  ['subject', (gear) => instrument(gear, { subject: true })],
  ['subjects', (gear) => instrument(gear, { subjects: 'no' })],
  ['tracerProvider', (gear) => instrument(gear, { tracerProvider: new NodeTracerProvider().getTracer('app') })],
  ['meterProvider', (gear) => instrument(gear, { meterProvider: null })],
])('a bad %s is named', async (field, misuse) => {
  const gear = await inMemory();
  expect(() => misuse(gear)).toThrow(ConfigError);
  expect(() => misuse(gear)).toThrow(new RegExp(`^${field} `));
  expect(listening()).toEqual([]);
});

test('no other entry point imports OpenTelemetry', async () => {
  const entryPoints = Object.values(tsconfig.compilerOptions.paths).flat();
  const options = { bundle: true, platform: 'node', packages: 'external', outdir: '.', write: false, metafile: true };
  const { metafile } = await build({ entryPoints, ...options });
  const importers = Object.values(metafile.outputs).filter(({ imports }) =>
    imports.some(({ path }) => path.startsWith('@opentelemetry/')),
  );
  expect(importers.map(({ entryPoint }) => entryPoint)).toEqual(['client/integrations/otel/index.ts']);
});
