import { describe, expect, test } from 'vitest';
import { type Dependency, simulate, summarise } from './simulation.js';

/** Each phase lasts 200 latencies, and is judged on its second half: from 10 s on, at a latency of 100 ms. */
const PHASE = 200;
const stepping = (time: number) => (Math.floor(time / PHASE) % 2 === 0 ? 5 : 50);

// These all have a mean of 1.
const SPREADS = {
  evenly: (random) => (1 + 19 * random()) / 10.5,
  'by ratio': (random) => 20 ** random() / 6.34,
  'in one call of ten': (random) => (random() < 0.1 ? 20 : 1) / 2.9,
};

describe.each([
  { latencyMs: 2, replicas: 1 },
  { latencyMs: 100, replicas: 4 },
  { latencyMs: 20_000, replicas: 100 },
])('at $latencyMs ms on $replicas replicas', ({ latencyMs, replicas }) => {
  /** A round lasts at least 100 ms, so the phases of a very fast dependency are made longer. */
  const stretch = Math.max(1, 10 / latencyMs);

  function phases(count: number, { capacity, work, background, ...dependency }: Dependency) {
    const ended = simulate({
      ...{ seed: replicas, latencyMs, replicas, duration: count * PHASE * stretch },
      dependency: {
        ...dependency,
        capacity: (time) => capacity(time / stretch),
        background: background && ((time) => background(time / stretch)),
        work: work && ((time, random) => work(time / stretch, random)),
      },
    });
    return Array.from({ length: count }, (_, phase) => {
      const summary = summarise(ended, (phase + 0.5) * PHASE * stretch, (phase + 1) * PHASE * stretch);
      return { ...summary, used: summary.throughput / capacity(phase * PHASE) };
    });
  }

  test('a dependency that answers 429 is kept busy, and refuses few calls', () => {
    for (const { used, refusedShare } of phases(3, { excess: 'refuses', capacity: stepping })) {
      expect(used).toBeGreaterThan(0.85);
      expect(refusedShare).toBeLessThan(0.1);
    }
  });

  test.each(['queues', 'slows'] as const)('a dependency that %s is kept busy, and fast', (excess) => {
    for (const { used, median } of phases(3, { excess, capacity: stepping })) {
      expect(used).toBeGreaterThan(0.85);
      expect(median).toBeLessThan(2);
    }
  });

  test.each(Object.entries(SPREADS))('latencies that vary twentyfold %s do not hold the cap down', (_, spread) => {
    const [{ used }] = phases(1, { excess: 'slows', capacity: () => 150, work: (_, random) => spread(random) });
    expect(used).toBeGreaterThan(0.85);
  });

  test('nor does a 503 in one call of fifty, whatever the load', () => {
    expect(phases(1, { excess: 'slows', capacity: () => 150, background: () => 0.02 })[0].used).toBeGreaterThan(0.85);
  });

  test('nor does one tenant in ten that always gets 429', () => {
    const [, ...learned] = phases(3, { excess: 'slows', capacity: () => 50, background: () => 0.1 });
    expect((learned[0].used + learned[1].used) / 2).toBeGreaterThan(0.7);
  });

  test('real overload is followed beside that tenant, and as closely as ever once it stops', () => {
    const background = (time) => (time < 2 * PHASE ? 0.1 : 0);
    const [, beside, after] = phases(3, { excess: 'refuses', capacity: () => 30, background });
    expect(beside.used).toBeGreaterThan(0.5);
    expect(beside.refusedShare).toBeLessThan(0.22);
    expect(after.used).toBeGreaterThan(0.85);
    expect(after.refusedShare).toBeLessThan(0.1);
  });

  test('a dependency is kept busy although each 429 pauses all calls', () => {
    const pause = Math.min(5, 15_000 / latencyMs);
    const [, { used }] = phases(2, { excess: 'refuses', capacity: () => 30, pause });
    expect(used).toBeGreaterThan(0.8);
  });

  test('the cap recovers when the dependency becomes three times slower for good', () => {
    const [, { used }] = phases(2, { excess: 'slows', capacity: () => 150, work: (time) => (time < PHASE ? 1 : 3) });
    expect(3 * used).toBeGreaterThan(0.85);
  });
});

test('a capacity that keeps falling and rising is not taken for refusals at any load', () => {
  const capacity = (time) => Math.round(30 + 20 * Math.sin((2 * Math.PI * time) / PHASE));
  const dependency = { excess: 'refuses', capacity } as const;
  const ended = simulate({ seed: 1, latencyMs: 100, replicas: 4, duration: 4 * PHASE, dependency });
  const { throughput, refusedShare } = summarise(ended, PHASE, 4 * PHASE);
  expect(throughput / 30).toBeGreaterThan(0.85);
  expect(refusedShare).toBeLessThan(0.1);
});
