import type { ServerResponse } from 'node:http';
import Anthropic from '@anthropic-ai/sdk';
import axios from 'axios';
import ky from 'ky';
import OpenAI from 'openai';
import Stripe from 'stripe';
import { refusalOf } from 'switchgear';
import { upstream } from 'switchgear/upstream';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { serve } from '../policies/support.js';
import { connect } from '../support/gear.js';

const JSON_TYPE = { 'content-type': 'application/json' };
const prompt = { model: 'model', max_tokens: 5, messages: [{ role: 'user', content: 'hello' }] };
const llm = (baseURL, fetch) => ({ baseURL, fetch, apiKey: 'key', maxRetries: 0 });

/** Each sends a POST that holds `hello`, with its own retries off, and gives the answer's JSON. */
const CLIENTS = {
  axios: async (url, fetch) =>
    (await axios.create({ adapter: 'fetch', env: { fetch } }).post(url, { a: 'hello' })).data,
  ky: (url, fetch) =>
    ky
      .create({ fetch, retry: 0, timeout: false })
      .post(url, { json: { a: 'hello' } })
      .json(),
  OpenAI: (url, fetch) => new OpenAI(llm(url, fetch)).chat.completions.create(prompt),
  Anthropic: (url, fetch) => new Anthropic(llm(url, fetch)).messages.create(prompt),
  Stripe: (url, fetch) => {
    const address = { host: '127.0.0.1', port: new URL(url).port, protocol: 'http' };
    const httpClient = Stripe.createFetchHttpClient(fetch);
    return new Stripe('sk_test_key', { ...address, httpClient, maxNetworkRetries: 0 }).customers.create({
      name: 'hello',
    });
  },
  'globalThis.fetch': async (url, replacement) => {
    vi.stubGlobal('fetch', replacement);
    onTestFinished(() => void vi.unstubAllGlobals());
    const response = await fetch(url, { method: 'POST', body: 'hello' });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return response.json();
  },
};

describe.each(Object.entries(CLIENTS))('%s', (_, post) => {
  test.each(['headers', 'body'])('until %s, repeats a write with the same key and body', async (until) => {
    const api = upstream(await connect(), 'api', { until, idempotencyKey: true, retry: { backoff: 'immediate' } });
    const { url, seen } = await serve((response, count) =>
      response.writeHead(count < 3 ? 503 : 200, JSON_TYPE).end('{"id":"made"}'),
    );
    expect(await post(url, api)).toMatchObject({ id: 'made' });
    expect(seen).toEqual([seen[0], seen[0], seen[0]]);
    expect(seen[0]).toMatchObject({
      body: expect.stringContaining('hello'),
      headers: { 'idempotency-key': expect.any(String) },
    });
  });

  test('stops calling after a Retry-After, and its error holds the refusal', async () => {
    const api = upstream(await connect(), 'api');
    const { url, seen } = await serve((response) =>
      response.writeHead(429, { ...JSON_TYPE, 'retry-after': '45' }).end('{"error":{"message":"slow down"}}'),
    );
    const failure = () =>
      post(url, api).then(
        () => expect.unreachable(),
        (error) => error,
      );
    expect(refusalOf(await failure())).toBeUndefined();
    expect(refusalOf(await failure())).toMatchObject({ code: 'CIRCUIT_OPEN', policy: 'api' });
    expect(seen).toHaveLength(1);
  });
});

test('an OpenAI stream holds its permit until it ends', async () => {
  const gear = await connect();
  const bulkhead = { maxConcurrent: 1, maxWaitMs: 0 };
  const active = async () => (await gear.bulkhead('api', bulkhead).status()).active;
  let stream: ServerResponse;
  const { url } = await serve((response) => {
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: {"id":"a"}\n\n');
    stream = response;
  });
  const openai = new OpenAI(llm(url, upstream(gear, 'api', { until: 'body', timeoutMs: 120_000, bulkhead })));
  const ids = [];
  for await (const { id } of await openai.chat.completions.create({ ...prompt, stream: true })) {
    ids.push(id);
    expect(await active()).toBe(1);
    stream.end('data: [DONE]\n\n');
  }
  expect(ids).toEqual(['a']);
  await expect.poll(active).toBe(0);
});
