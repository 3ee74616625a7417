import { scripts } from '../../client/redis/scripts.generated.js';
import type { TestRedis } from '../../test/support/redis.js';

type Entry = [id: number, at: number, us: number, command: string[]];

/** The commands over 0.2 ms that held Redis while `work` ran, longest first. A script goes by its name. */
export async function slowCommands(
  redis: TestRedis,
  work: () => Promise<unknown>,
): Promise<{ name: string; ms: number }[]> {
  await redis.command('CONFIG', 'SET', 'slowlog-log-slower-than', 200);
  await redis.command('CONFIG', 'SET', 'slowlog-max-len', 1_000_000);
  await redis.command('SLOWLOG', 'RESET');
  await work();
  // Reading and emptying a long log are slow commands themselves.
  await redis.command('CONFIG', 'SET', 'slowlog-log-slower-than', -1);
  const entries = await redis.command<Entry[]>('SLOWLOG', 'GET', 1_000_000);
  const names = new Map(Object.entries(scripts).map(([name, { sha }]) => [sha, name]));
  return entries
    .map(([, , us, [command = '', sha = '']]) => ({ name: names.get(sha) ?? command, ms: us / 1000 }))
    .filter(({ name }) => name !== 'SLOWLOG')
    .sort((a, b) => b.ms - a.ms);
}
