import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as wait } from 'node:timers/promises';
import { pipeline, resilientFetch, retry, TimeoutError } from 'switchgear';
import type { Workload } from '../workload.js';

/** The lease outlasts the run, so a permit that a stream leaks is still there at the end. */
const OPTIONS = {
  order: 'fair',
  adaptive: true,
  maxConcurrent: 10,
  maxQueue: 3,
  maxWaitMs: 300,
  leaseMs: 86_400_000,
  whenRedisDown: 'deny',
} as const;
const PLAN = { maxConcurrent: 2 };
const IDLE_MS = 600;

/** The provider's end of each stream, by the path of its request. */
const upstreams = new Map<string | undefined, ServerResponse[]>();
const provider = createServer(({ url }, response) => {
  upstreams.get(url)?.push(response);
  response.write('a');
}).on('connection', (socket) => socket.unref());
await once(provider.listen(0, '127.0.0.1').unref(), 'listening');
const origin = `http://127.0.0.1:${(provider.address() as AddressInfo).port}`;

const read = (response: Response) => response.text().catch(({ name }) => name);

const ENDINGS: Record<string, (response: Response, upstream: ServerResponse) => Promise<string>> = {
  finish: (response, upstream) => {
    upstream.end('b');
    return read(response);
  },
  break: (response, upstream) => {
    upstream.destroy();
    return read(response);
  },
  stall: read,
  cancel: async ({ body }) =>
    (body as ReadableStream).cancel().then(
      () => 'cancelled',
      ({ name }) => name,
    ),
  abandon: (response) => wait(IDLE_MS + 50, response).then(read),
};

export default (({ gear, seat, now, random, round, record, sleep }) => {
  const policy = 'streams';
  const bulkhead = gear.bulkhead(policy, OPTIONS);
  let streams = 0;

  async function stream() {
    const [subject, path] = [round(), `/${streams++}`];
    const sent: ServerResponse[] = [];
    upstreams.set(path, sent);
    const guard = pipeline(bulkhead.for(subject, PLAN), retry({ maxRetries: 1, backoff: 'immediate' }));
    const request = resilientFetch(guard, { until: 'body', timeoutMs: IDLE_MS });
    const intent = { policy, subject, input: { cap: PLAN.maxConcurrent, leaseMs: OPTIONS.leaseMs, askedAt: now() } };
    // A client that is paused may miss the headers.
    const open = () =>
      request(origin + path, {}, { tenant: seat }).catch((error) => {
        if (!(error instanceof TimeoutError)) throw error;
      });
    const response = await record({ ...intent, op: 'acquire', waitMs: OPTIONS.maxWaitMs + 2 * IDLE_MS }, open);
    if (response) {
      const [sentBefore, workMs] = [sent.length, random.between(5, 80)];
      await record({ ...intent, op: 'hold-permit', waitMs: workMs }, () => sleep(workMs));
      const [ending, end] = random.pick(Object.entries(ENDINGS));
      await record(
        { op: 'release', policy, subject, waitMs: IDLE_MS + 50, input: { ending, askedAt: intent.input.askedAt } },
        () => end(response, sent.at(-1) as ServerResponse),
        (outcome) => ({ outcome, resent: sent.length - sentBefore }),
      );
    }
    upstreams.delete(path);
    await sleep(random.between(5, 60));
  }

  return {
    loops: [stream],
    async inspect(_, subject) {
      const { active, queued, degraded } = await bulkhead.for(subject, PLAN).status();
      return { settled: !degraded && active + queued === 0, value: { held: active + queued, degraded } };
    },
  };
}) satisfies Workload;
