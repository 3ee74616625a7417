export { addressSubject } from './address.js';
export type { HeaderDialect } from './headers.js';
export type { HealthCheck, HealthOptions, Readiness } from './health.js';
export { decisionOf } from './rate-limit.js';
