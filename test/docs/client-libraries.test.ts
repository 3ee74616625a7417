import { join } from 'node:path';
import Anthropic from '@anthropic-ai/sdk';
import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { S3 } from '@aws-sdk/client-s3';
import { Client, credentials, status } from '@grpc/grpc-js';
import axios from 'axios';
import OpenAI from 'openai';
import pg from 'pg';
import Stripe from 'stripe';
import { CircuitOpenError, isRefusal, pipeline, refusalOf, resilientFetch, retry } from 'switchgear';
import { Agent, interceptors, request } from 'undici';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { serve } from '../policies/support.js';
import { connect } from '../support/gear.js';
import { runDir } from '../support/redis.js';
import { mockGrpc, mockHttp, mockPostgres } from './mock-servers.js';

const ANSWERED = { attempts: 1, counted: 'success' };
const RETRIED = { attempts: 3, counted: 'failure' };
const FAILED = { attempts: 1, counted: 'failure' };
const IGNORED = { attempts: 1, counted: 'ignore' };
const SILENCE = {};

/** Short only where the mock never answers, so that a loaded machine causes no timeout. */
const timeoutFor = (answer) => (answer === SILENCE ? 30 : 20_000);

/** Makes one call through a breaker and a retry, and says how often it ran and how the breaker counted it. */
async function judged(call) {
  const gear = await connect();
  const breaker = gear.breaker('dependency');
  // Only the breaker's count of failures in a row is read: from 1, a success clears it and an ignored call leaves it.
  await (await breaker.acquire()).failure();
  const attempt = vi.fn(call);
  await Promise.allSettled([pipeline(breaker, retry({ maxRetries: 2, backoff: 'immediate' })).execute(attempt)]);
  const { consecutiveFailures } = await breaker.status();
  return { attempts: attempt.mock.calls.length, counted: ['success', 'ignore', 'failure'][consecutiveFailures] };
}

describe('AWS SDK v3', () => {
  beforeAll(() => {
    vi.stubEnv('AWS_EC2_METADATA_DISABLED', 'true');
    for (const name of ['AWS_CONFIG_FILE', 'AWS_SHARED_CREDENTIALS_FILE']) vi.stubEnv(name, join(runDir(), 'absent'));
    return () => void vi.unstubAllEnvs();
  });

  async function clientOf(Service, answer) {
    const client = new Service({
      endpoint: await mockHttp(answer),
      region: 'us-east-1',
      credentials: { accessKeyId: 'fake', secretAccessKey: 'fake' },
      defaultsMode: 'standard',
      forcePathStyle: true,
      maxAttempts: 1,
      requestHandler: { requestTimeout: timeoutFor(answer), throwOnRequestTimeout: true },
    });
    onTestFinished(() => client.destroy());
    return client;
  }

  const s3Error = (status, code, headers) => ({ status, body: `<Error><Code>${code}</Code></Error>`, headers });

  test.each([
    ['NoSuchKey', s3Error(404, 'NoSuchKey'), ANSWERED],
    ['a 304', { status: 304 }, ANSWERED],
    ['a 503', s3Error(503, 'ServiceUnavailable'), RETRIED],
    ['a 503 that asks for an hour', s3Error(503, 'SlowDown', { 'retry-after': '3600' }), FAILED],
    ['RequestTimeout', s3Error(400, 'RequestTimeout'), RETRIED],
    ['a timeout', SILENCE, RETRIED],
  ])('S3: %s', async (_, answer, expected) => {
    const s3 = await clientOf(S3, answer);
    expect(await judged(() => s3.getObject({ Bucket: 'bucket', Key: 'key' }))).toEqual(expected);
  });

  test.each([
    ['ConditionalCheckFailedException', ANSWERED],
    ['ProvisionedThroughputExceededException', RETRIED],
    ['ThrottlingException', RETRIED],
  ])('DynamoDB: %s, as a 400', async (name, expected) => {
    const db = await clientOf(DynamoDB, { status: 400, body: { __type: `com.amazonaws.dynamodb.v20120810#${name}` } });
    expect(await judged(() => db.putItem({ TableName: 'table', Item: {} }))).toEqual(expected);
  });
});

test.each([
  ['NOT_FOUND', ANSWERED],
  ['INVALID_ARGUMENT', ANSWERED],
  ['UNAVAILABLE', RETRIED],
  ['RESOURCE_EXHAUSTED', RETRIED],
  ['INTERNAL', FAILED],
  ['CANCELLED', IGNORED],
  [SILENCE, RETRIED],
])('gRPC: %j', async (answer, expected) => {
  const options = { 'grpc.enable_retries': 0, 'grpc.enable_http_proxy': 0 };
  const client = new Client(`ipv4:127.0.0.1:${await mockGrpc(status[answer])}`, credentials.createInsecure(), options);
  onTestFinished(() => client.close());
  const same = (bytes) => bytes;
  const call = () =>
    new Promise((_, reject) => {
      const deadline = Date.now() + timeoutFor(answer);
      client.makeUnaryRequest('/mock/Call', same, same, Buffer.alloc(0), { deadline }, reject);
    });
  expect(await judged(call)).toEqual(expected);
});

test.each([
  ['a duplicate key', { sqlState: '23505' }, ANSWERED],
  ['a deadlock', { sqlState: '40P01' }, { attempts: 3, counted: 'success' }],
  ['too many connections', { sqlState: '53300', atLogIn: true }, RETRIED],
  ['a statement timeout', { sqlState: '57014' }, FAILED],
  ['a former primary', { sqlState: '25006' }, FAILED],
  ['a reset connection', {}, RETRIED],
])('Postgres: %s', async (_, answer, expected) => {
  const port = await mockPostgres(answer);
  const pool = new pg.Pool({ host: '127.0.0.1', port, user: 'fake', password: 'fake', database: 'fake', ssl: false });
  onTestFinished(() => pool.end());
  expect(await judged(() => pool.query('insert into users default values'))).toEqual(expected);
});

test.each([
  [{ status: 200 }, ANSWERED],
  [{ status: 404 }, ANSWERED],
  [{ status: 503 }, RETRIED],
  [{ status: 503, headers: { 'retry-after': '3600' } }, FAILED],
])('undici.request that throws: %j', async (answer, expected) => {
  const url = await mockHttp(answer);
  const dispatcher = new Agent().compose(interceptors.responseError());
  expect(await judged(() => request(url, { dispatcher }))).toEqual(expected);
});

test.each([
  [404, ANSWERED],
  [503, RETRIED],
])('undici.request that returns: %i', async (status, expected) => {
  const [url, dispatcher] = [await mockHttp({ status }), new Agent()];
  onTestFinished(() => dispatcher.destroy());
  expect(await judged(() => request(url, { dispatcher }))).toEqual(expected);
});

const llmOptions = async (answer) => ({
  baseURL: await mockHttp(answer),
  apiKey: 'fake',
  maxRetries: 0,
  timeout: timeoutFor(answer),
});
const prompt = { model: 'mock', max_tokens: 1, messages: [{ role: 'user', content: 'Hello' }] };

test.each([
  ['a 400', { status: 400, body: {} }, ANSWERED],
  ['a rate limit', { status: 429, body: { error: { code: 'rate_limit_exceeded' } } }, RETRIED],
  ['a spent budget', { status: 429, body: { error: { code: 'insufficient_quota' } } }, FAILED],
  ['a timeout', SILENCE, RETRIED],
  ['an abort', SILENCE, IGNORED, AbortSignal.abort()],
])('OpenAI: %s', async (_, answer, expected, signal = undefined) => {
  const client = new OpenAI({ ...(await llmOptions(answer)), adminAPIKey: null });
  const call = () => client.chat.completions.create(prompt, { signal });
  expect(await judged(call)).toEqual(expected);
});

test.each([
  ['a 400', { status: 400, body: {} }, ANSWERED],
  ['a 529', { status: 529, body: { type: 'error', error: { type: 'overloaded_error' } } }, RETRIED],
  ['a timeout', SILENCE, RETRIED],
  ['an abort', SILENCE, IGNORED, AbortSignal.abort()],
])('Anthropic: %s', async (_, answer, expected, signal = undefined) => {
  const client = new Anthropic({ ...(await llmOptions(answer)), authToken: null, openTelemetry: false });
  expect(await judged(() => client.messages.create(prompt, { signal }))).toEqual(expected);
});

test.each([
  [529, RETRIED],
  [501, FAILED],
])('fetch: %i', async (status, expected) => {
  const url = await mockHttp({ status });
  expect(await judged(() => fetch(url))).toEqual(expected);
});

const stripeError = (status, code, headers) => ({ status, body: { error: { code } }, headers });

test.each([
  ['a declined card', stripeError(402, 'card_declined'), ANSWERED],
  ['a rate limit, as a 400', stripeError(400, 'rate_limit'), RETRIED],
  ['a 503', stripeError(503), RETRIED],
  ['a 503 that is not to be retried', stripeError(503, undefined, { 'stripe-should-retry': 'false' }), FAILED],
  [
    'a lock that is to be retried',
    stripeError(409, undefined, { 'stripe-should-retry': 'true' }),
    { attempts: 3, counted: 'success' },
  ],
  ['a 504, after which the card may have been charged', stripeError(504), FAILED],
  ['a timeout, after which the card may have been charged', SILENCE, FAILED],
])('Stripe: %s', async (_, answer, expected) => {
  const { hostname: host, port } = new URL(await mockHttp(answer));
  const options = { host, port, protocol: 'http', telemetry: false, maxNetworkRetries: 0, timeout: timeoutFor(answer) };
  const stripe = new Stripe('sk_test_fake', options);
  const call = () => stripe.paymentIntents.create({ amount: 100, currency: 'usd' }, { idempotencyKey: 'order-1' });
  expect(await judged(call)).toEqual(expected);
});

const errorWith = (fields) => Object.assign(new Error('mock error'), fields);
const mysql = (errno, sqlState) => errorWith({ errno, sqlState });
const mongo = (code) => errorWith({ name: 'MongoServerError', code });
const prisma = (code) => errorWith({ name: 'PrismaClientKnownRequestError', code });
const fetchFailed = (message, code) => new TypeError('fetch failed', { cause: errorWith({ message, code }) });

test.each([
  ['MySQL: a duplicate key', mysql(1062, '23000'), ANSWERED],
  ['MySQL: a failed check', mysql(3819, 'HY000'), ANSWERED],
  ['MySQL: a deadlock', mysql(1213, '40001'), ANSWERED],
  ['MySQL: too many connections', mysql(1040, ''), RETRIED],
  ['MySQL: read-only', mysql(1290, 'HY000'), FAILED],
  ['MongoDB: a duplicate key', mongo(11000), ANSWERED],
  ['MongoDB: not the primary', mongo(10107), FAILED],
  ['Prisma: a duplicate key', prisma('P2002'), ANSWERED],
  ['Prisma: no such record', prisma('P2025'), ANSWERED],
  ['Prisma: no free connection', prisma('P2024'), RETRIED],
  ['Prisma: no server', prisma('P1001'), FAILED],
  ['Prisma: a malformed query', errorWith({ name: 'PrismaClientValidationError' }), IGNORED],
  ['an ORM, around a duplicate key', errorWith({ cause: errorWith({ severity: 'ERROR', code: '23505' }) }), ANSWERED],
  ['any other error with a severity', errorWith({ severity: 'high', code: 'FATAL' }), FAILED],
  ['any other error with a number', errorWith({ code: 5 }), FAILED],
  ['Node 26: a reset stream', fetchFailed('Stream closed with error code', 'ERR_HTTP2_STREAM_ERROR'), RETRIED],
  ['Node 26: a cancelled stream', fetchFailed('HTTP/2: stream half-closed (remote)', 'UND_ERR_INFO'), RETRIED],
  ['Node 26: a failed session', fetchFailed('Session closed with error code 2', 'ERR_HTTP2_SESSION_ERROR'), RETRIED],
  ['Deno: a close', fetchFailed('client error (SendRequest): connection closed before message completed'), RETRIED],
  ['Deno: a reset', fetchFailed('Connection reset by peer (os error 104)'), RETRIED],
  ['Deno: a reset stream', fetchFailed('stream error received: stream no longer needed'), RETRIED],
  ['Deno: a body cut short', new TypeError('error reading a body from connection'), RETRIED],
  ['Deno: a refused connection', fetchFailed('tcp connect error: Connection refused (os error 111)'), FAILED],
  ['Bun: a close', Object.assign(new TypeError('The socket connection was closed'), { code: 'ECONNRESET' }), RETRIED],
])('by its shape, %s', async (_, error, expected) => {
  expect(await judged(() => Promise.reject(error))).toEqual(expected);
});

describe.each([
  ['axios', (url, fetch, { timeout, signal }) => axios.get(url, { adapter: 'fetch', env: { fetch }, timeout, signal })],
  [
    'OpenAI',
    (baseURL, fetch, { timeout, signal }) =>
      new OpenAI({ baseURL, fetch, timeout, apiKey: 'fake', adminAPIKey: null, maxRetries: 0 }).chat.completions.create(
        prompt,
        { signal },
      ),
  ],
  [
    'Anthropic',
    (baseURL, fetch, { timeout, signal }) =>
      new Anthropic({
        baseURL,
        fetch,
        timeout,
        apiKey: 'fake',
        authToken: null,
        openTelemetry: false,
        maxRetries: 0,
      }).messages.create(prompt, { signal }),
  ],
])('%s over resilientFetch', (_, call) => {
  const hairTrigger = async () => (await connect()).breaker('dependency', { trip: { consecutiveFailures: 1 } });

  test('its own timeout opens the circuit, and the refusal is found inside its error', async () => {
    const [url, breaker] = [await mockHttp(SILENCE), await hairTrigger()];
    // A call that times out while the breaker is still asking Redis is never sent.
    await breaker.execute(() => {});
    await expect(call(url, resilientFetch(breaker), { timeout: 200 })).rejects.toThrow(/timeout|timed out/);
    await expect.poll(async () => (await breaker.status()).state).toBe('open');

    const error = await call(url, resilientFetch(breaker), { timeout: 20_000 }).catch((error) => error);
    expect(error).not.toBeInstanceOf(CircuitOpenError);
    expect(isRefusal(error)).toBe(true);
    expect(refusalOf(error)).toMatchObject({ code: 'CIRCUIT_OPEN', policy: 'dependency' });
    expect(await judged(() => Promise.reject(error))).toEqual(IGNORED);
  });

  test('an abort by its caller counts as nothing, even from a timer', async () => {
    const [controller, breaker] = [new AbortController(), await hairTrigger()];
    const { url } = await serve(() => setTimeout(() => controller.abort()));
    await expect(call(url, resilientFetch(breaker), { timeout: 20_000, signal: controller.signal })).rejects.toThrow();
    expect(await breaker.status()).toMatchObject({ state: 'closed', consecutiveFailures: 0 });
  });
});
