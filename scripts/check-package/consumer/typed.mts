import { Cluster, Redis } from 'ioredis';
import { createSwitchgear, type Decision } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { rateLimit as fastifyRateLimit } from 'switchgear/fastify';
import { rateLimit as webRateLimit } from 'switchgear/web';

const gear = createSwitchgear({ redis: new Redis() });
createSwitchgear({ redis: new Cluster([]) });
const limiter = gear.limiter('api', { algorithm: 'token-bucket', limit: 10, windowMs: 1000 });

limiter.take('user') satisfies Promise<Decision>;
createAdmin(gear).breakers.trip('payments') satisfies Promise<{ state: string }>;
fastifyRateLimit({ limiter });
webRateLimit({ limiter, subject: (request) => request.url });

// @ts-expect-error Options are typed, so a misspelt one does not compile.
gear.breaker('payments', { openMS: 1 });
