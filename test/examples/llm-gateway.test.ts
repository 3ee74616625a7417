import { once } from 'node:events';
import { createServer } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import OpenAI from 'openai';
import { createAdmin } from 'switchgear/admin';
import { expect, onTestFinished, test } from 'vitest';
import { llmGateway } from '../../examples/llm-gateway/app.js';
import { serve } from '../policies/support.js';
import { connectFleet, testClock } from '../support/gear.js';

const event = (data) => `data: ${JSON.stringify(data)}\n\n`;
const begin = (response, content) => response.writeHead(200).write(event({ choices: [{ delta: { content } }] }));
const finish = (response, tokens = 50) =>
  response.end(`${event({ choices: [], usage: { total_tokens: tokens } })}data: [DONE]\n\n`);
const says = (content, tokens?) => (response) => {
  begin(response, content);
  finish(response, tokens);
};
const answers = (status, headers?) => (response) => response.writeHead(status, headers).end('secret details');

/** Two replicas on real ports, called with OpenAI's own client. An account's key is its id, and begins with its plan. */
async function twoReplicas(onPrimary, onBackup = says('backup')) {
  const clock = testClock(Date.parse('2027-03-14T22:00:00Z'));
  const upstreams = [];
  const primary = await serve((response) => onPrimary(response, upstreams.push(response)));
  const [backup, gears] = await Promise.all([serve(onBackup), connectFleet(2, { clock })]);
  const services = {
    primary: { name: 'primary', url: primary.url, apiKey: 'one', model: 'large' },
    backup: { name: 'backup', url: backup.url, apiKey: 'two', model: 'small' },
    findAccount: async (id) =>
      /^(free|paid)/.test(id) ? { id, plan: id.slice(0, 4), timeZone: 'Europe/Berlin', billingDay: 15 } : undefined,
  };
  const urls = [];
  for (const gear of gears) {
    const server = createServer(getRequestListener(llmGateway(gear, services).fetch, { overrideGlobalObjects: false }));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    urls.push(`http://127.0.0.1:${server.address().port}/v1`);
  }
  let calls = 0;
  const open = (apiKey = 'free', messages = [{ role: 'user', content: apiKey }]) =>
    new OpenAI({ apiKey, baseURL: urls[calls++ % 2], maxRetries: 0 }).chat.completions.create({
      messages,
      stream: true,
    });
  async function ask(apiKey?) {
    let text = '';
    for await (const { choices } of await open(apiKey)) text += choices[0]?.delta.content ?? '';
    return text;
  }
  const [gear] = gears;
  const streams = gear.bulkhead('primary', {
    adaptive: true,
    minConcurrent: 2,
    maxConcurrent: 200,
    order: 'fair',
    maxWaitMs: 10_000,
  });
  const quota = gear.limiter('tokens', { algorithm: 'fixed-window', period: 'month', limit: 100_000 });
  const used = async () => 100_000 - (await quota.peek('free')).remaining;
  async function pinCap(cap: number) {
    const options = { minConcurrent: cap, maxConcurrent: cap };
    await expect.poll(() => createAdmin(gear).bulkheads.patch('primary', { options })).toBeDefined();
    for (const each of gears) {
      const same = each.bulkhead('primary', {
        adaptive: true,
        minConcurrent: 2,
        maxConcurrent: 200,
        order: 'fair',
        maxWaitMs: 10_000,
      });
      await expect.poll(() => same.status()).toMatchObject({ limit: cap });
    }
  }
  return { clock, primary, backup, upstreams, streams, open, ask, used, pinCap };
}

/** Of the message that `open` sends for the account `free`. */
const PROMPT_TOKENS = 9;

test('an answer arrives as it is written, holds a permit until it ends, and is charged what it cost', async () => {
  const { upstreams, open, streams, used } = await twoReplicas((response) => begin(response, 'Hello'));
  const chunks = (await open())[Symbol.asyncIterator]();
  expect((await chunks.next()).value.choices[0].delta.content).toBe('Hello');
  expect([(await streams.status()).active, await used()]).toEqual([1, PROMPT_TOKENS + 4096]);
  finish(upstreams[0], 50);
  while (!(await chunks.next()).done);
  await expect.poll(async () => [(await streams.status()).active, await used()]).toEqual([0, 50]);
});

test('one Retry-After sends every replica to the backup for that long', async () => {
  const { clock, primary, backup, ask } = await twoReplicas((response, count) =>
    (count === 1 ? answers(429, { 'retry-after': '60' }) : says('primary'))(response),
  );
  await ask('free');
  clock.advance(59_000);
  expect([await ask(), await ask(), primary.seen.length]).toEqual(['backup', 'backup', 1]);
  expect(backup.seen[0].headers.authorization).toBe('Bearer two');
  clock.advance(1000);
  await expect.poll(() => ask()).toBe('primary');
});

test('a provider that takes 3 streams brings the cap down from 20, and the backup serves the rest', async () => {
  const { streams, open, ask } = await twoReplicas((response, count) =>
    count <= 3 ? begin(response, 'primary') : answers(429)(response),
  );
  const running = [await open('paid'), await open('paid'), await open('paid')];
  expect((await streams.status()).limit).toBe(20);
  for (let call = 0; call < 2; call++) {
    expect(await ask('paid')).toBe('backup');
    await expect.poll(() => streams.status()).toMatchObject({ active: 3 });
  }
  expect((await streams.status()).limit).toBe(3);
  // Used until here, since Node cancels a response that is collected.
  for (const { controller } of running) controller.abort();
});

test('a paid call, and then a small tenant, pass the queue of a heavy one', async () => {
  const { primary, upstreams, streams, ask, pinCap } = await twoReplicas(() => {});
  await pinCap(2);
  const asked = [];
  for (const account of ['free-heavy', 'free-heavy', 'free-heavy', 'free-small', 'paid']) {
    asked.push(ask(account));
    await expect.poll(() => streams.status().then(({ active, queued }) => active + queued)).toBe(asked.length);
  }
  await expect.poll(() => upstreams.length).toBe(2);
  while (primary.seen.length < 5) {
    says('')(upstreams.pop());
    await expect.poll(() => upstreams.length).toBe(2);
  }
  upstreams.forEach(says(''));
  await Promise.all(asked);
  const served = primary.seen.slice(2).map(({ body }) => JSON.parse(body).messages[0].content);
  expect(served).toEqual(['paid', 'free-small', 'free-heavy']);
});

test('calls that are queued when a Retry-After comes never reach that provider', async () => {
  const { primary, upstreams, streams, ask, pinCap } = await twoReplicas(() => {});
  await pinCap(1);
  const asked = [ask(), ask(), ask()];
  await expect.poll(async () => [(await streams.status()).queued, upstreams.length]).toEqual([2, 1]);
  answers(429, { 'retry-after': '60' })(upstreams[0]);
  expect([await Promise.all(asked), primary.seen.length]).toEqual([['backup', 'backup', 'backup'], 1]);
});

test("a spent quota returns at midnight of the customer's billing day", async () => {
  const { clock, ask } = await twoReplicas(says('primary', 99_000));
  await ask();
  const refusal = await ask().catch((error) => error);
  expect([refusal.status, refusal.headers.get('retry-after')]).toEqual([429, '3600']);
  expect([await ask('paid'), await ask('paid')]).toEqual(['primary', 'primary']);
  clock.advance(3_600_000);
  expect(await ask()).toBe('primary');
});

test.each(['the provider breaks', 'the customer leaves'])(
  'when %s, the stream is freed and not replaced, and what was sent is charged',
  async (ending) => {
    const { primary, backup, upstreams, open, streams, used } = await twoReplicas((response) => begin(response, 'a'));
    const chunks = (await open())[Symbol.asyncIterator]();
    await chunks.next();
    if (ending === 'the customer leaves') await chunks.return();
    else await Promise.all([expect(chunks.next()).rejects.toThrow('cut short'), upstreams[0].destroy()]);
    const state = async () => [(await streams.status()).active, primary.open(), backup.seen.length, await used()];
    await expect.poll(state).toEqual([0, 0, 0, PROMPT_TOKENS + 1]);
  },
);

test.each([
  ['both providers fail', answers(500), 502, 1],
  ['the backup has no connection', answers(401), 502, 1, (response) => response.destroy()],
  ['the model rejects the messages', answers(400), 400, 0],
])('when %s, nothing is charged', async (_, onPrimary, status, backupCalls, onBackup = answers(500)) => {
  const { backup, ask, used } = await twoReplicas(onPrimary, onBackup);
  await expect(ask()).rejects.toMatchObject({ status, message: expect.not.stringContaining('secret') });
  expect([backup.seen.length, await used()]).toEqual([backupCalls, 0]);
});

test('an unknown key or a bad body reaches no provider', async () => {
  const { primary, open } = await twoReplicas(says('primary'));
  await expect(open('stranger')).rejects.toMatchObject({ status: 401 });
  await expect(open('free', 'Hi')).rejects.toMatchObject({ status: 400 });
  expect(primary.seen).toEqual([]);
});
