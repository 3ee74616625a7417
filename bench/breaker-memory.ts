// Heap held by breaker subjects. Run: node --expose-gc --import tsx bench/breaker-memory.ts
// It uses REDIS_URL, which should be a throwaway server, or else the in-memory twins.
import { createSwitchgear } from 'switchgear';

function heapMb(): number {
  if (!globalThis.gc) throw new Error('Run with --expose-gc');
  globalThis.gc();
  return process.memoryUsage().heapUsed / 1e6;
}

const gear = createSwitchgear({ redis: process.env.REDIS_URL ?? 'memory', namespace: 'bench', timeoutMs: 10_000 });
const hosts = gear.breaker('hosts');
await gear.ready();
const baseMb = heapMb();
let called = 0;
for (const subjects of [50_000, 500_000]) {
  while (called < subjects) {
    await Promise.all(Array.from({ length: 250 }, () => hosts.for(`host-${called++}.example.com`).execute(() => 1)));
  }
  const heldMb = heapMb() - baseMb;
  console.log(`${subjects} subjects: ${heldMb.toFixed(1)} MB`);
  if (heldMb >= 50) process.exitCode = 1;
}
await gear.close();
