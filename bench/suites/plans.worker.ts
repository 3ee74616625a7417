import type { Decision, Limiter, Switchgear } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { serve } from '../../test/support/worker.js';
import { drive, type Measurement, subjectsOf } from '../lib/drive.js';
import { healthyGear } from '../lib/gear.js';

const rule = { algorithm: 'token-bucket', limit: 1e8, windowMs: 31_536_000_000, burst: 1e8 } as const;
const month = { algorithm: 'fixed-window', limit: 1e9, period: 'month' } as const;
const limits = (limit: number) => ({ default: { limit } });
const plans = { free: {}, pro: limits(2e8), enterprise: limits(3e8) };
const DECLARATIONS = { bucket: { ...rule, plans }, 'two rules': { rules: { default: rule, month }, plans } };
type Name = keyof typeof DECLARATIONS;

const TAKES = {
  'no plan': (limiter: Limiter, subject: string) => limiter.take(subject),
  plan: (limiter: Limiter, subject: string) => limiter.take(subject, { plan: 'pro' }),
  limits: (limiter: Limiter, subject: string) => limiter.take(subject, { limits: limits(2e8) }),
  assigned: (limiter: Limiter, subject: string) => limiter.take(subject),
};

let url: string;
let gear: Switchgear;

/** Each kind of take has subjects of its own, with names of one length. */
const subjectsFor = (call: keyof typeof TAKES, count: number): string[] =>
  subjectsOf(count).map((subject) => call[0] + subject);

const methods = serve({
  async prepare(redisUrl: string): Promise<void> {
    url = redisUrl;
    gear = healthyGear(url);
    for (const [name, options] of Object.entries(DECLARATIONS)) gear.limiter(name, options);
    await gear.ready();
  },

  async assign(name: Name, count: number): Promise<void> {
    const entry = { type: 'assignment', kind: 'limiter', name, plan: 'pro', by: 'billing', reason: null } as const;
    const entries = subjectsFor('assigned', count).map((subject) => ({ ...entry, subject, at: 0, expiresAt: null }));
    await createAdmin(gear).import({ version: 1, entries });
  },

  run(name: Name, call: keyof typeof TAKES, seconds: number): Promise<Measurement> {
    const limiter = gear.limiter(name, DECLARATIONS[name]);
    const caller = {
      call: (subject: string) => TAKES[call](limiter, subject),
      passed: (answer: unknown) => (answer as Decision).allowed === true,
    };
    return drive(caller, { subjects: subjectsFor(call, 10_000), inFlight: 256, expected: true, seconds });
  },

  async startUpMs(): Promise<number> {
    const startedAt = performance.now();
    const another = healthyGear(url);
    another.limiter('bucket', DECLARATIONS.bucket);
    await another.ready();
    const ms = performance.now() - startedAt;
    await another.close();
    process.off('disconnect', another.close);
    return ms;
  },
});

export type Worker = typeof methods;
