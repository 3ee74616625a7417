// A replica that dies holding a permit. A live one would clear away the tombstone that a revocation leaves.
import { createSwitchgear } from 'switchgear';
import { policiesOf, START } from './policies.js';

const [redis, namespace] = process.argv.slice(2);
const gear = createSwitchgear({ redis, namespace, replica: 'web-0', clock: () => START, timeoutMs: 10_000 });
await gear.ready();
await policiesOf(gear).bulkhead('pool').acquire();
await gear.ready();
process.exit(0);
