import { operatorToken, startAdmin } from '../support/admin.js';
import { atTestEnd } from '../support/concurrent.js';
import { connect, uniqueNamespace } from '../support/gear.js';
import { redisUrl } from '../support/redis.js';

export const FIVE_A_MINUTE = { algorithm: 'fixed-window', limit: 5, windowMs: 60_000 } as const;

/** An admin server, and a replica that declares a breaker, a limiter and a bulkhead, all under one name. */
export async function setUp({ redis = redisUrl(), name = 'payments' } = {}) {
  const namespace = uniqueNamespace();
  const [server, gear] = await Promise.all([startAdmin({ redis, namespace }), connect({ redis, namespace })]);
  const policies = {
    breaker: gear.breaker(name, { consistency: 'strict' }),
    limiter: gear.limiter(name, FIVE_A_MINUTE),
    bulkhead: gear.bulkhead(name, { maxConcurrent: 1, maxQueue: 0 }),
  };
  await gear.ready();
  return { ...server, ...policies, gear, namespace };
}

/** Reads `/v1/events` into an array. `ended` resolves if the server ends the stream in good order. */
export async function readEvents(url: string, token = operatorToken) {
  const reading = new AbortController();
  atTestEnd(() => reading.abort());
  const response = await fetch(`${url}/v1/events`, {
    headers: { authorization: `Bearer ${token}` },
    signal: reading.signal,
  });
  const events: { event: string; data: unknown }[] = [];
  async function read() {
    let unread = '';
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      const frames = (unread + text).split('\n\n');
      unread = frames.pop();
      for (const frame of frames.filter((frame) => frame !== ':')) {
        const [, event, data] = /^event: (\w+)\ndata: ([^\r\n]*)$/.exec(frame);
        events.push({ event, data: JSON.parse(data) });
      }
    }
  }
  const ended = read();
  ended.catch(() => {});
  return { response, events, ended };
}
