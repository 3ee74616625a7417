import type { Redis } from 'ioredis';
import type { Events } from '../core/events.js';

/** Warns if a primary's settings put operators' state at risk. What a server will not disclose is not guessed at. */
export async function checkDurability(node: Redis, events: Events): Promise<void> {
  try {
    const info = await node.info();
    const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S*)`, 'm').exec(info)?.[1];
    const policy = field('maxmemory_policy') ?? 'noeviction';
    if (policy !== 'noeviction' && field('maxmemory') !== '0') {
      events.warn('REDIS_EVICTS', `Redis may evict limits and holds: maxmemory-policy is ${policy}, not noeviction`);
    }
    if (field('aof_enabled') === '0' && ((await node.config('GET', 'save')) as string[])[1] === '') {
      events.warn('REDIS_NOT_PERSISTENT', 'Redis has no persistence: a restart loses holds, patches, bans and audit');
    }
  } catch (err) {
    events.log('debug', { reason: (err as Error).message }, 'Could not read the persistence settings of Redis');
  }
}
