// What Switchgear needs of a server: its version, its commands, our permissions, and settings that keep data. Each
// function says in an operator's words what is missing.
import type { Redis } from 'ioredis';
import type { Events } from '../core/events.js';
import { isDenied, isMissingInScript } from './errors.js';
import { scripts } from './scripts.generated.js';

/** Something that Switchgear needs and Redis does not give. Trying again cannot help until someone changes a setting. */
export interface UnmetRequirement {
  code: 'REDIS_DENIED' | 'REDIS_UNSUPPORTED';
  /** The rest of a sentence that starts with "Redis". */
  problem: string;
}

const TOO_OLD = /^([0-5]\.|6\.0)/;
const OLD_VERSION = /^Redis (is version .*)/;
const UNKNOWN_COMMAND = /unknown command ['`]([\w|]+)['`]/i;

const unsupported = (problem: string): UnmetRequirement => ({ code: 'REDIS_UNSUPPORTED', problem });

/** Why this version will not do, if it will not. A server that gives no version gets the benefit of the doubt. */
export function versionProblem(version = ''): string | undefined {
  return TOO_OLD.test(version) ? `Redis is version ${version}, and Switchgear needs 6.2 or later` : undefined;
}

/** The requirement that an error shows to be unmet, if it shows one. */
export function unmetRequirement(message: string): UnmetRequirement | undefined {
  if (isDenied(message)) {
    return { code: 'REDIS_DENIED', problem: `refuses this client; check its credentials and ACL: ${message}` };
  }
  const [, command] = UNKNOWN_COMMAND.exec(message) ?? [];
  if (command) return unsupported(`lacks the command ${command.toUpperCase()}, which Switchgear needs`);
  const [, oldVersion] = OLD_VERSION.exec(message) ?? [];
  if (oldVersion) return unsupported(oldVersion);
  if (message.includes('cluster support disabled')) {
    return unsupported('has cluster support disabled: use a redis:// or rediss:// URL');
  }
  if (message.includes('SELECT is not allowed')) return unsupported('is in cluster mode, and has only database 0');
  // On a Cluster, redirections are followed and never end up here.
  if (message.startsWith('MOVED ')) {
    return unsupported('is one node of a Cluster: use a redis+cluster:// or rediss+cluster:// URL');
  }
  return undefined;
}

/** Asks a server that has refused a script's command which ones it refuses. It never rejects. */
export async function findMissingCommands(client: Redis): Promise<UnmetRequirement> {
  const sources = Object.values(scripts).map(({ source }) => source);
  const commands = [...new Set(sources.join('\n').match(/(?<=call\(')[A-Z]+/g))];
  const errors = (await client.eval(scripts.fleetTryCommands.source, 0, ...commands).catch(() => [])) as string[];
  const missing = commands.filter((_, index) => isMissingInScript(errors[index] ?? ''));
  // The server may refuse this script too. TIME is the command that hosted services are known to withhold.
  const names = missing.join(', ') || 'some command, such as TIME';
  return unsupported(`does not let scripts call ${names}, which Switchgear needs`);
}

/** Warns if a primary's settings put operators' state at risk. What a server will not disclose is not guessed at. */
export async function checkDurability(client: Redis, events: Events): Promise<void> {
  try {
    const info = await client.info();
    const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S*)`, 'm').exec(info)?.[1];
    const policy = field('maxmemory_policy') ?? 'noeviction';
    if (policy !== 'noeviction' && field('maxmemory') !== '0') {
      events.warn('REDIS_EVICTS', `Redis may evict limits and holds: maxmemory-policy is ${policy}, not noeviction`);
    }
    if (field('aof_enabled') === '0' && ((await client.config('GET', 'save')) as string[])[1] === '') {
      events.warn('REDIS_NOT_PERSISTENT', 'Redis has no persistence: a restart loses holds, patches, bans and audit');
    }
  } catch (err) {
    events.log('debug', { reason: (err as Error).message }, 'Could not read the persistence settings of Redis');
  }
}
