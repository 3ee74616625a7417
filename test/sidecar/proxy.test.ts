import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { buffer, text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { upstream } from '../../client/integrations/upstream/index.js';
import { loadPolicies } from '../../server/config/index.js';
import { startAdmin } from '../support/admin.js';
import { allowConcurrentTests, atTestEnd, poll } from '../support/concurrent.js';
import { connect } from '../support/gear.js';
import { reservePort } from '../support/ports.js';
import { startProxy } from '../support/proxy.js';
import { clusterUrl } from '../support/redis.js';
import { until } from '../support/until.js';
import { policyFile, startSidecar } from './support.js';

allowConcurrentTests();

/** A dependency on loopback. It notes each request, and answers once it has read the body. */
async function startMock(answer = (_request, response) => response.end('ok')) {
  const seen = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const body = await buffer(request).catch(() => undefined);
    seen.push({ method, url, headers, body, response });
    answer(request, response, body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  atTestEnd(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  return { server, seen, host, url: `http://${host}` };
}

/** Resolves at the response's headers. */
async function open(url, options = {}, body = undefined) {
  const [response] = await once(request(url, { agent: false, ...options }).end(body), 'response');
  return response;
}

const refusalOf = ({ status, headers }) => [status, headers['switchgear-refusal']];

test.concurrent('a request cannot change the host or leave the base path', async () => {
  const [mock, other] = [await startMock(), await startMock()];
  const { send } = await startSidecar(`upstreams: { pay: { url: "${mock.url}/v2/" }, root: { url: "${mock.url}" } }`);

  const climbing = ['/..', '/../a', '/a/../../b', '/%2e%2E/a', '/.%2e', '/..%2fa', '/a%2F..%2F..%2Fb', '/..\\a'];
  climbing.push('/..%5ca', '/%252e%252e/a', '/..;x/a', '/..#a', '/..?a', '/.%09./a', '/..%00', '/%ff/%2e%2e/%2e%2e');
  for (const rest of climbing) {
    expect(refusalOf(await send(`/upstreams/pay${rest}`)), rest).toEqual([400, 'BAD_REQUEST']);
  }
  expect((await send(`/upstreams/pay@${other.host}/`)).status).toBe(404);
  expect((await send(`${other.url}/upstreams/pay`)).status).toBe(404);
  expect((await send('/upstreams/pai/a')).body.error.message).toMatch('Did you mean "pay"?');
  expect(mock.seen).toEqual([]);

  const paths = {
    pay: '/v2/',
    'pay?a=1': '/v2/?a=1',
    'pay/group%2Fname/a..b/...?to=../%zz': '/v2/group%2Fname/a..b/...?to=../%zz',
    'pay/100%': '/v2/100%',
    [`pay/${other.url}`]: `/v2/${other.url}`,
    [`root//${other.host}/a`]: `/${other.host}/a`,
    [`root/\\${other.host}/a`]: `/${other.host}/a`,
  };
  for (const rest of Object.keys(paths)) await send(`/upstreams/${rest}`, { headers: { host: 'localhost:1' } });
  expect(mock.seen.map(({ url }) => url)).toEqual(Object.values(paths));
  expect(new Set(mock.seen.map(({ headers }) => headers.host))).toEqual(new Set([mock.host]));
  expect(other.seen).toEqual([]);
});

test.concurrent('bodies, headers and redirects pass as they are, but no token or hop-by-hop header', async () => {
  const [sent, zipped, token] = [randomBytes(100_000), gzipSync('hello'), randomBytes(16).toString('hex')];
  const disposition = Buffer.from('attachment; filename="счёт.pdf"').toString('latin1');
  const mock = await startMock(({ url }, response) => {
    if (url === '/same') return response.writeHead(304, { 'content-length': 5 }).end();
    const headers = {
      location: '/elsewhere',
      'set-cookie': ['a=1', 'b=2'],
      'content-encoding': 'gzip',
      'content-disposition': disposition,
      'content-length': zipped.length,
      connection: 'X-Hop',
      'x-hop': '1',
      'proxy-authenticate': 'Basic',
      'switchgear-refusal': 'CIRCUIT_OPEN',
    };
    response.writeHead(302, headers).end(zipped);
  });
  const sidecar = await startSidecar(`upstreams: { pay: { url: "${mock.url}" } }`, {
    env: { SWITCHGEAR_SIDECAR_TOKEN: token },
  });
  expect((await sidecar.send('/upstreams/pay/a')).status).toBe(401);

  const passed = { authorization: 'Bearer private', 'content-type': 'application/json', 'content-length': '100000' };
  const headers = {
    ...passed,
    'SwitchGear-Token': token,
    connection: 'close, X-Hop',
    'x-hop': '1',
    te: 'trailers',
    'keep-alive': 'timeout=5',
    'proxy-authorization': 'Basic private',
    upgrade: 'h2c',
    expect: '100-continue',
    'x-forwarded-host': 'other.test',
    'x-original-url': '/admin',
  };
  const response = await open(`${sidecar.url}/upstreams/pay/a?key=private`, { method: 'POST', headers }, sent);
  expect([response.statusCode, await buffer(response)]).toEqual([302, zipped]);
  expect(response.headers).toEqual({
    location: '/elsewhere',
    'set-cookie': ['a=1', 'b=2'],
    'content-encoding': 'gzip',
    'content-disposition': disposition,
    'content-length': String(zipped.length),
    connection: 'close',
    date: expect.any(String),
  });
  expect(mock.seen).toHaveLength(1);
  expect(mock.seen[0].headers).toEqual({ ...passed, host: mock.host, connection: 'keep-alive' });
  expect(mock.seen[0].body.equals(sent)).toBe(true);

  const withToken = (path, method, more = {}) =>
    sidecar.send(`/upstreams/pay${path}`, { method, headers: { 'switchgear-token': token, ...more } });
  expect((await withToken('/a', 'HEAD')).headers).toMatchObject({
    'content-length': String(zipped.length),
    'content-disposition': disposition,
  });
  expect((await withToken('/same', 'GET')).status).toBe(304);
  expect((await withToken('/a', 'POST', { 'transfer-encoding': 'gzip, chunked' })).status).toBe(400);
  expect(sidecar.output()).not.toMatch(new RegExp(`private|${token}`));
});

test.concurrent('only a safe request whose body can be kept is repeated', async () => {
  const mock = await startMock((_request, response) => response.writeHead(503).end('busy'));
  const options = `url: "${mock.url}", breaker: false, retry: { maxRetries: 1, baseDelayMs: 1 }`;
  const { send } = await startSidecar(
    `upstreams: { pay: { ${options} }, keyed: { ${options}, idempotencyKey: true } }`,
  );
  async function attempts(name, method, bytes, headers = {}) {
    const body = randomBytes(bytes);
    const response = await send(`/upstreams/${name}`, { method, headers, body });
    expect([...refusalOf(response), response.body]).toEqual([503, undefined, 'busy']);
    expect(mock.seen.every((attempt) => attempt.body.equals(body))).toBe(true);
    return mock.seen.splice(0).map((attempt) => attempt.headers['idempotency-key']);
  }
  expect(await attempts('pay', 'GET', 0)).toHaveLength(2);
  expect(await attempts('pay', 'PUT', 2 ** 20)).toHaveLength(2);
  expect(await attempts('pay', 'PUT', 2 ** 20 + 1)).toHaveLength(1);
  expect(await attempts('pay', 'PUT', 10, { 'transfer-encoding': 'chunked' })).toHaveLength(1);
  expect(await attempts('pay', 'POST', 10)).toHaveLength(1);
  expect(await attempts('pay', 'POST', 10, { 'idempotency-key': 'k' })).toEqual(['k', 'k']);
  const [first, second] = await attempts('keyed', 'POST', 10);
  expect([first.length, second]).toEqual([36, first]);
});

test.concurrent('a stream keeps its permit through a reload on Cluster, until it ends or its reader leaves', async () => {
  const mock = await startMock(({ url }, response) =>
    url.endsWith('events') ? response.flushHeaders() : response.end('ok'),
  );
  const file = (base) =>
    `upstreams: { llm: { url: "${mock.url}${base}", bulkhead: { maxConcurrent: 1, maxWaitMs: 0 } } }`;
  const { url, send, rewrite } = await startSidecar(file(''), { env: { REDIS_URL: await clusterUrl() } });

  const events = await open(`${url}/upstreams/llm/events`);
  mock.seen[0].response.write('data: 1\n\n');
  expect(String(await once(events, 'data'))).toBe('data: 1\n\n');
  events.pause();
  await rewrite(file('/v2'));
  expect(refusalOf(await send('/upstreams/llm/a'))).toEqual([503, 'BULKHEAD_FULL']);
  mock.seen[0].response.end('data: 2\n\n');
  expect(await text(events)).toBe('data: 2\n\n');

  async function nextStream() {
    const response = await open(`${url}/upstreams/llm/events`);
    return response.statusCode === 200 && response;
  }
  const left = await until(nextStream);
  expect(mock.seen.at(-1).url).toBe('/v2/events');
  left.destroy();
  await once(mock.seen.at(-1).response, 'close');

  const broken = await until(nextStream);
  mock.seen.at(-1).response.destroy();
  await expect(text(broken)).rejects.toThrow('aborted');
  // The second shows that a body that came whole has freed its permit too.
  for (const _ of [1, 2]) await poll(async () => (await send('/upstreams/llm/a')).body).toBe('ok');
});

test.concurrent('a circuit is shared with Node, and a caller who leaves is no failure', async () => {
  const mock = await startMock(({ url }, response) => url === '/slow' || response.writeHead(500).end());
  const file = `upstreams: { pay: { url: "${mock.url}", retry: false, breaker: { trip: { consecutiveFailures: 2 }, openMs: 1m, consistency: strict } } }`;
  const { send, namespace } = await startSidecar(file);
  const { url, ...options } = (await loadPolicies(policyFile(file))).upstreams.pay;
  const pay = upstream(await connect({ namespace }), 'pay', options);

  for (const count of [1, 2]) {
    const caller = new AbortController();
    send('/upstreams/pay/slow', { signal: caller.signal }).catch(() => {});
    await until(() => mock.seen.length === count);
    caller.abort();
    await once(mock.seen.at(-1).response, 'close');
  }
  for (const _ of [1, 2]) expect(refusalOf(await send('/upstreams/pay/a'))).toEqual([500, undefined]);
  const refused = await send('/upstreams/pay/a');
  expect([...refusalOf(refused), refused.headers['retry-after']]).toEqual([503, 'CIRCUIT_OPEN', expect.any(String)]);
  await expect(pay(url)).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
  expect(mock.seen).toHaveLength(4);
});

test.concurrent('the sidecar marks its own answers, and follows shadow, patches and whenRedisDown', async () => {
  const mock = await startMock(({ url }, response) => url === '/slow' || response.end());
  const [link, closed] = [await startProxy(), await reservePort()];
  atTestEnd(closed.release);
  const limited = (more) =>
    `{ url: "${mock.url}", limiter: { algorithm: sliding-log, limit: 1, windowMs: 1h, ${more} } }`;
  const { send, namespace } = await startSidecar(
    `upstreams:
      slow: { url: "${mock.url}", timeoutMs: 50ms, retry: false }
      gone: { url: "http://127.0.0.1:${closed.port}" }
      local: ${limited('')}
      deny: ${limited('whenRedisDown: deny')}
      allow: ${limited('whenRedisDown: allow')}
      shadow: ${limited('shadow: true')}`,
    { env: { REDIS_URL: link.url } },
  );
  const statuses = async (name) => [
    (await send(`/upstreams/${name}`)).status,
    (await send(`/upstreams/${name}`)).status,
  ];

  expect(refusalOf(await send('/upstreams/slow/slow'))).toEqual([504, 'TIMEOUT']);
  const gone = await send('/upstreams/gone', {
    method: 'POST',
    body: randomBytes(2 ** 21),
    headers: { connection: 'keep-alive' },
  });
  expect([...refusalOf(gone), gone.body.error.message]).toEqual([
    502,
    'UPSTREAM_FAILED',
    'The upstream gave no answer (ECONNREFUSED)',
  ]);
  expect(await statuses('shadow')).toEqual([200, 200]);
  expect(await statuses('local')).toEqual([200, 429]);
  const admin = await startAdmin({ namespace });
  await admin.request('PATCH', '/v1/limiters/local/config', { body: { options: { limit: 2 } } });
  await poll(async () => (await send('/upstreams/local')).status).toBe(200);

  await link.close();
  expect(refusalOf(await send('/upstreams/deny'))).toEqual([503, 'STORE_UNAVAILABLE']);
  expect(await statuses('allow')).toEqual([200, 200]);
  expect(refusalOf(await send('/upstreams/local'))).toEqual([429, 'RATE_LIMITED']);
});

test.concurrent('a request streams before it ends, SIGTERM waits for it, and an idle reader is dropped', async () => {
  const mock = await startMock(({ url }, response, body) =>
    response.end(url === '/large' ? Buffer.alloc(2 ** 25) : body),
  );
  const { url, child, exited, send } = await startSidecar(
    `upstreams: { echo: { url: "${mock.url}", timeoutMs: 1m }, brief: { url: "${mock.url}", timeoutMs: 2s, until: body } }`,
  );
  const unread = await open(`${url}/upstreams/brief/large`);
  await once(mock.seen[0].response, 'close');
  await expect(buffer(unread)).rejects.toThrow('aborted');

  const upload = request(`${url}/upstreams/echo`, { method: 'POST', agent: false });
  upload.write('first, ');
  await once(mock.server, 'request');
  child.kill('SIGTERM');
  await until(() => send('/readyz').then(({ status }) => status === 503, Boolean));
  const [response] = await once(upload.end('second'), 'response');
  expect([await text(response), await exited]).toEqual(['first, second', 0]);
});

test.each([
  ['{ timeoutMs: 1s }', 'upstreams.pay.url must be a URL'],
  ['{ url: "pay.test:443" }', 'upstreams.pay.url must be a URL that starts with http:// or https://'],
  ['{ url: "https://a:private@pay.test" }', 'upstreams.pay.url cannot hold a password'],
  ['{ url: "https://pay.test?key=private" }', 'upstreams.pay.url cannot have a query'],
  ['{ url: "https://pay.test", timeout: 1s }', 'Did you mean timeoutMs?'],
  ['{ url: "https://pay.test", retry: { budget: 5 } }', 'upstreams.pay.retry.budget is not a known field'],
  ['{ url: "https://pay.test", bulkhead: { maxConcurrent: -1 } }', 'upstreams.pay.bulkhead.maxConcurrent'],
  ['{ url: "https://pay.test" }\nbreakers: { pay: { openMs: 1s } }', 'is already a breaker with other options'],
])('a bad upstream is named: %s', async (entry, problem) => {
  const { message } = await loadPolicies(policyFile(`upstreams:\n  pay: ${entry}`)).catch((error) => error);
  expect(message).toMatch(problem);
  expect(message).toMatch('line 2');
  expect(message).not.toMatch('private');
});
