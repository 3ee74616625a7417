import type { ContenderName, Course } from './field.js';

export interface Race {
  title: string;
  work: string;
  contenders: ContenderName[];
  course: Course;
  /** The least ratio of calls a second, and the greatest of Redis CPU a call. */
  target?: { speed: number; redisCpu?: number } | undefined;
}

export const HOUR_MS = 3_600_000;
const MANY = 10_000;

interface Work {
  work: string;
  contenders: ContenderName[];
  /** A limit that the timed calls never reach. */
  roomy(subjects: number): Pick<Course, 'limit' | 'windowMs'>;
  /** By calls in flight, for allowed traffic. */
  targets: Record<number, Race['target']>;
  refusable?: boolean;
  subjects?: number[];
}

const hourly = (limit: number) => () => ({ limit, windowMs: HOUR_MS });

const WORKS: Work[] = [
  {
    work: 'Bucket and window',
    contenders: ['Switchgear bucket', 'Switchgear window', 'rate-limiter-flexible', 'redis-gcra'],
    roomy: hourly(1e8),
    targets: { 1: { speed: 0.8 }, 16: { speed: 1.2 }, 256: { speed: 3, redisCpu: 0.5 } },
    refusable: true,
  },
  {
    work: 'Sliding log',
    contenders: ['Switchgear log', 'async-ratelimiter'],
    // One subject would fill the longest log allowed, so its entries have to age out.
    roomy: (subjects) => ({ limit: 100_000, windowMs: subjects === 1 ? 100 : HOUR_MS }),
    targets: { 256: { speed: 2 } },
    refusable: true,
  },
  {
    work: 'Two rules',
    contenders: ['Switchgear rules', 'rate-limiter-flexible union'],
    roomy: hourly(1e8),
    targets: { 256: { speed: 4 } },
    refusable: true,
  },
  {
    work: 'Bulkhead',
    contenders: ['Switchgear bulkhead', 'redis-semaphore'],
    roomy: hourly(1000),
    targets: { 256: { speed: 4 } },
  },
  {
    work: 'Closed breaker',
    contenders: ['Switchgear breaker', 'opossum'],
    roomy: hourly(0),
    targets: { 1: { speed: 1 }, 16: { speed: 1 }, 256: { speed: 1 } },
    subjects: [1],
  },
];

function* racesOf({
  work,
  contenders,
  roomy,
  targets,
  refusable,
  subjects: counts = [MANY, 1],
}: Work): Generator<Race> {
  for (const allowed of refusable ? [true, false] : [true]) {
    for (const subjects of counts) {
      for (const inFlight of [256, 16, 1]) {
        const spread = subjects === 1 ? 'one subject' : '10,000 subjects';
        const limits = allowed ? roomy(subjects) : hourly(1)();
        yield {
          title: `${work}, ${allowed ? 'allowed' : 'refused'}, ${spread}, ${inFlight} in flight`,
          work,
          contenders,
          course: { ...limits, subjects, inFlight, allowed, spent: allowed ? 1 : 2 },
          target: allowed ? targets[inFlight] : undefined,
        };
      }
    }
  }
}

export const RACES: Race[] = WORKS.flatMap((work) => [...racesOf(work)]);
