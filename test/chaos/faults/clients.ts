import { SEATS } from '../workload.js';
import type { Fault } from './fault.js';

export const clientFaults: Record<string, Fault> = {
  'pause-client': { ms: [200, 3000], harmless: true, inject: ({ fleet, seat, ms }) => fleet.pause(seat, ms) },
  'kill-client': { ms: [0, 0], harmless: true, inject: ({ fleet, seat }) => fleet.replace(seat, 'kill') },
  'close-client': { ms: [0, 0], harmless: true, inject: ({ fleet, seat }) => fleet.replace(seat, 'close') },
};

/** These take turns with the faults of Redis, so they come between its outages. */
export const fleetFaults: Record<string, Fault> = {
  redeploy: {
    ms: [0, 0],
    harmless: true,
    async inject({ fleet }) {
      await Promise.all(Array.from({ length: SEATS }, (_, seat) => fleet.replace(seat, 'close')));
    },
  },
};
