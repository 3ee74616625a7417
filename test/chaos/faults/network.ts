import { setTimeout as sleep } from 'node:timers/promises';
import { TIMEOUT_MS } from '../time.js';
import type { Fault } from './fault.js';

const DIRECTIONS = ['requests', 'replies'] as const;

export const networkFaults: Record<string, Fault> = {
  /** A round trip that wanders either side of the timeout. */
  latency: {
    ms: [800, 2000],
    async inject({ node: { proxy }, ms, random }) {
      for (let step = 0; step < 4; step++) {
        const roundTripMs = random.between(0.6 * TIMEOUT_MS, 1.3 * TIMEOUT_MS);
        const outwardMs = random.between(0, roundTripMs);
        proxy.delay(outwardMs, 'requests');
        proxy.delay(roundTripMs - outwardMs, 'replies');
        await sleep(ms / 4);
      }
      proxy.restore();
    },
  },

  /** Clients reconnect over a quick path, while what they sent before the reset is still on a slow one. */
  reset: {
    ms: [600, 1200],
    cuts: 'at-times',
    async inject({ node: { proxy }, ms, random, note }) {
      const inTransitMs = random.between(0.7 * TIMEOUT_MS, 0.95 * TIMEOUT_MS);
      note({ inTransitMs });
      for (let elapsed = 0; elapsed < ms; elapsed += 400) {
        proxy.delay(inTransitMs, 'requests');
        await sleep(random.between(10, 40));
        proxy.resetConnections();
        proxy.restore();
        await sleep(400);
      }
    },
  },

  /** Redis runs what was sent, and the connections close in place of its replies. */
  'lost-replies': {
    ms: [300, 1000],
    cuts: 'at-times',
    async inject({ node: { proxy }, ms }) {
      for (let elapsed = 0; elapsed < ms; elapsed += 400) {
        proxy.blackHole('replies');
        await sleep(40);
        proxy.restore();
        await sleep(360);
      }
    },
  },

  partition: {
    ms: [300, 2500],
    cuts: 'from-start',
    async inject({ node: { proxy }, ms, random, note }) {
      const direction = random.pick([...DIRECTIONS, undefined]);
      note({ loses: direction ?? 'both' });
      proxy.blackHole(direction);
      await sleep(ms);
      proxy.restore();
    },
  },

  'lost-messages': {
    ms: [800, 2000],
    harmless: true,
    async inject({ deployment, ms }) {
      for (const { proxy } of deployment.masters()) proxy.dropSubscriberTraffic();
      await sleep(ms);
      for (const { proxy } of deployment.masters()) proxy.restore();
    },
  },
};
