import type { Redis } from 'ioredis';
import type { Contender } from './contenders.js';

/** The Redis commands of an allowed take, and a reply of its size, with nothing decided. */
const SCRIPT = `
  local call, reply = redis.call, {}
  call('TIME')
  local found = call('MGET', unpack(KEYS))
  for i = 2, #KEYS, 2 do
    if found[i] then call('SETRANGE', KEYS[i], '0', ARGV[1]) else call('SET', KEYS[i], ARGV[1], 'PX', '3600000') end
    for j = 2 * i - 3, 2 * i do reply[j] = i end
  end
  return reply`;
const [BATCH_CALLS, STATE] = [64, 'eighteen bytes....'];

/** As fast as any limiter with Switchgear's keys could be. */
export async function floor(redis: Redis): Promise<Contender> {
  const sha = (await redis.script('LOAD', SCRIPT)) as string;
  let keys: string[] = [];
  let answers: ((passed: boolean) => void)[] = [];
  const flush = async (): Promise<void> => {
    const [batch, waiting] = [keys, answers];
    [keys, answers] = [[], []];
    if (batch.length > 0) await redis.evalsha(sha, batch.length, ...batch, STATE);
    for (const answer of waiting) answer(true);
  };
  const call = (subject: string): Promise<boolean> =>
    new Promise((resolve) => {
      keys.push(`sg:v1:limiter:{api:${subject}}:c`, `sg:v1:limiter:{api:${subject}}:w`);
      const size = answers.push(resolve);
      if (size === BATCH_CALLS) void flush();
      else if (size === 1) setImmediate(flush);
    });
  return { call, passed: (answer) => answer === true, close: () => redis.quit() };
}
