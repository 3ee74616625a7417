import { expect } from 'vitest';
import { testClock } from '../support/gear.js';

export const ALGORITHMS = ['token-bucket', 'sliding-log', 'fixed-window'] as const;
export const HOUR = 3_600_000;

/** A limiter on a clock that stands still until it is moved. */
export async function frozen(connect, options) {
  const clock = testClock();
  const gear = await connect({ clock });
  return { clock, gear, limiter: gear.limiter('api', options) };
}

/** Takes once for each step, `at` ms after the start, and compares the decision with the step's other fields. */
export async function timeline(connect, options, steps) {
  const { clock, limiter } = await frozen(connect, options);
  const start = clock();
  for (const [index, { at, cost, limits, member, ...expected }] of steps.entries()) {
    clock.set(start + at);
    expect(await limiter.take('user', { cost, limits, member }), `step ${index}, at ${at}`).toMatchObject(expected);
  }
}

/** How many of `count` simultaneous takes pass, spread over the limiters. */
export async function admitted(limiters, count, take = (limiter) => limiter.take('user')) {
  const decisions = await Promise.all(Array.from({ length: count }, (_, i) => take(limiters[i % limiters.length], i)));
  return decisions.filter(({ allowed }) => allowed).length;
}
