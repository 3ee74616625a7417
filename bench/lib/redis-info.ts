import type { TestRedis } from '../../test/support/redis.js';

/** The sum of the INFO fields that match `fields`, over these servers. */
async function sumOf(servers: readonly TestRedis[], section: string, fields: RegExp): Promise<number> {
  const texts = await Promise.all(servers.map((server) => server.command<string>('INFO', section)));
  return [...texts.join('\n').matchAll(fields)].reduce((sum, [, value]) => sum + Number(value), 0);
}

/** CPU time used so far, in the kernel too. */
export async function cpuUs(...servers: TestRedis[]): Promise<number> {
  return 1e6 * (await sumOf(servers, 'cpu', /^used_cpu_(?:sys|user):(\S+)/gm));
}

export const usedBytes = (...servers: TestRedis[]): Promise<number> => sumOf(servers, 'memory', /^used_memory:(\d+)/gm);

/** How often Redis has run these commands, in scripts too. */
export function callsOf(commands: readonly string[], ...servers: TestRedis[]): Promise<number> {
  return sumOf(servers, 'commandstats', new RegExp(`^cmdstat_(?:${commands.join('|')}):calls=(\\d+)`, 'gm'));
}

export const scriptCalls = (...servers: TestRedis[]): Promise<number> => callsOf(['eval', 'evalsha'], ...servers);
