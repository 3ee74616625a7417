const IOREDIS = ['ioredis', 'auto-pipelining'];

/** Every contender, with the settings that are tried for it. */
export const SETTINGS = {
  'Switchgear bucket': ['defaults'],
  'Switchgear window': ['defaults'],
  'Switchgear log': ['defaults'],
  'Switchgear rules': ['defaults'],
  'Switchgear bulkhead': ['defaults'],
  'Switchgear queue': ['defaults'],
  'Switchgear breaker': ['defaults'],
  'rate-limiter-flexible': [...IOREDIS, 'node-redis'],
  'rate-limiter-flexible union': [...IOREDIS, 'node-redis'],
  'rate-limiter-flexible on Cluster': IOREDIS,
  'rate-limiter-flexible, refusing from memory': ['in-memory block'],
  'redis-gcra': IOREDIS,
  'async-ratelimiter': IOREDIS,
  'redis-semaphore': IOREDIS,
  'Floor: no logic': ['batches of 64'],
  opossum: ['no timeout or percentiles'],
};

export type ContenderName = keyof typeof SETTINGS;

export const isOurs = (name: string): boolean => name.startsWith('Switchgear');

/** The work of one race. */
export interface Course {
  limit: number;
  windowMs: number;
  subjects: number;
  inFlight: number;
  /** Calls made for each subject before the clock starts. */
  spent: number;
  /** Whether the timed calls pass. */
  allowed: boolean;
}

/** One contender's turn. */
export interface Entry extends Course {
  url: string;
  setting: string;
}
