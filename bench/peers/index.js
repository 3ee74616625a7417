// The peers are installed here, so that they are no dependency of the product.
export { default as fastifyHttpProxy } from '@fastify/http-proxy';
export { default as fastifyRateLimit } from '@fastify/rate-limit';
export { default as AsyncRateLimiter } from 'async-ratelimiter';
export { default as autocannon } from 'autocannon';
export * as cockatiel from 'cockatiel';
export { Cluster, Redis } from 'ioredis';
export { default as Opossum } from 'opossum';
export { RateLimiterRedis, RateLimiterUnion } from 'rate-limiter-flexible';
export { createClient } from 'redis';
export { default as gcra } from 'redis-gcra';
export { Semaphore } from 'redis-semaphore';
