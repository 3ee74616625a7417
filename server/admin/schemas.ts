// Every request and response of the admin API. Times are milliseconds since the epoch on Redis's clock, and each
// response carries that clock's `now`, so that a client can show an age without trusting its own.
export * from './schemas/breaker.js';
export * from './schemas/bulkhead.js';
export * from './schemas/common.js';
export * from './schemas/export.js';
export * from './schemas/fleet.js';
export * from './schemas/limiter.js';
