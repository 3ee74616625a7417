import type { ContenderName, Workload } from './setup.js';

/** `latency` is one server behind a proxy that adds 1 ms. */
export type Topology = 'single' | 'cluster' | 'latency';

export interface Race {
  title: string;
  work: string;
  topology: Topology;
  contenders: ContenderName[];
  workload: Workload;
  /** In the README's chart. */
  charted: boolean;
}

export const HOUR_MS = 3_600_000;

interface Work extends Partial<Omit<Workload, 'inFlight'>> {
  work: string;
  contenders: ContenderName[];
  inFlight?: number[];
  topology?: Topology;
  charted?: boolean;
}

/** A limit that the timed calls never reach, over many subjects that have each called before. */
const USUAL = { limit: 1e9, windowMs: HOUR_MS, subjects: 10_000, allowed: true, spent: 1 };
const REFUSED = { limit: 1, allowed: false, spent: 2 };

const STRICT: ContenderName[] = ['Switchgear bucket', 'Switchgear window'];
const CACHED: ContenderName[] = ['Switchgear cached bucket', 'Switchgear cached window'];
const PEERS: ContenderName[] = ['rate-limiter-flexible', 'redis-gcra'];
const BULKHEADS: ContenderName[] = ['Switchgear bulkhead', 'redis-semaphore'];

const WORKS: Work[] = [
  { work: 'Bucket and window', contenders: [...STRICT, ...PEERS], charted: true },
  { work: 'Every subject new', contenders: [...STRICT, ...PEERS], subjects: 1e6, spent: 0, inFlight: [256] },
  { work: 'Refusing many subjects', contenders: [...STRICT, ...PEERS], ...REFUSED, inFlight: [256] },
  {
    work: 'One hot subject',
    contenders: ['Switchgear bucket', ...CACHED, ...PEERS],
    subjects: 1,
    inFlight: [256, 1],
    charted: true,
  },
  {
    work: 'Refusing one subject',
    contenders: [...CACHED, 'rate-limiter-flexible, refusing from memory'],
    ...REFUSED,
    subjects: 1,
    inFlight: [256],
  },
  { work: 'Sliding log', contenders: ['Switchgear log', 'async-ratelimiter'], limit: 100_000, charted: true },
  { work: 'Two rules', contenders: ['Switchgear rules', 'rate-limiter-flexible union'], charted: true },
  { work: 'Two rules with a plan', contenders: ['Switchgear plan', 'rate-limiter-flexible union'], inFlight: [256, 1] },
  { work: 'Bulkheads by subject', contenders: BULKHEADS, limit: 1000, charted: true },
  { work: 'One bulkhead', contenders: BULKHEADS, limit: 1000, subjects: 1 },
  {
    work: 'Closed breaker',
    contenders: ['Switchgear breaker', 'cockatiel', 'opossum'],
    subjects: 1,
    inFlight: [256, 1],
    charted: true,
  },
  {
    work: 'Bucket and window on Cluster',
    contenders: [...STRICT, 'rate-limiter-flexible on Cluster'],
    topology: 'cluster',
    inFlight: [256],
  },
  {
    work: 'Bucket and window with 1 ms of latency',
    contenders: [...STRICT, 'rate-limiter-flexible'],
    topology: 'latency',
  },
];

export const RACES: Race[] = WORKS.flatMap(
  ({ work, contenders, inFlight = [256, 16, 1], topology = 'single', charted = false, ...workload }) =>
    inFlight.map((inFlight) => ({
      title: `${work}, ${inFlight} in flight`,
      work,
      topology,
      contenders,
      workload: { ...USUAL, ...workload, inFlight },
      charted: charted && inFlight === 256,
    })),
);
