import type { Caller } from '../lib/drive.js';

const IOREDIS = ['ioredis', 'auto-pipelining'];

/** Every contender, with the settings that are tried for it. */
export const SETTINGS = {
  'Switchgear bucket': ['defaults'],
  'Switchgear window': ['defaults'],
  'Switchgear cached bucket': ['cached'],
  'Switchgear cached window': ['cached'],
  'Switchgear log': ['defaults'],
  'Switchgear rules': ['defaults'],
  'Switchgear plan': ['defaults'],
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
  cockatiel: ['consecutive failures', 'sampling'],
  opossum: ['no timeout or percentiles'],
};

export type ContenderName = keyof typeof SETTINGS;

export const isOurs = (name: string): boolean => name.startsWith('Switchgear');

/** A library, set up and ready to be called. */
export interface Contender extends Caller {
  close(): unknown;
}

/** The work of one race. */
export interface Workload {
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
export interface TurnOptions extends Workload {
  url: string;
  setting: string;
}
