// Usage: npm run demo [-- --keep]
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { type Deployment, startDeployment, stopDeployment } from './deployment.js';
import { runWalkthrough } from './walkthrough.js';

const OUTAGE_EVERY_MS = 20_000;

async function keepGoing({ service, replicas, url, token, cli }: Deployment): Promise<void> {
  // The walkthrough left its circuit open.
  service.broken.delete('/shipping');
  await cli('reset', 'shipping', '--reason', 'shipping is back');
  service.broken.add('/reviews');
  setInterval(() => service.broken.delete('/search') || service.broken.add('/search'), OUTAGE_EVERY_MS).unref();
  await Promise.all(replicas.map((ask) => ask('traffic')));
  console.log(`
Traffic is flowing: reviews is down, search comes and goes, and reports queue. Ctrl-C stops everything.

  Dashboard  ${url}
  Token      ${token}

For the CLI: export SWITCHGEAR_URL=${url} SWITCHGEAR_TOKEN=${token}`);
  await new Promise(() => {});
}

async function demo(): Promise<void> {
  const { keep } = parseArgs({ options: { keep: { type: 'boolean' } } }).values;
  const deployment = await startDeployment();
  console.log(
    `Started a Redis, the admin server, a sidecar and three replicas (processes ${deployment.pids.filter(Boolean).join(', ')}).`,
  );
  await runWalkthrough(deployment);
  console.log('\nEvery figure above was checked.');
  if (keep) await keepGoing(deployment);
  else console.log('For live traffic and the dashboard: npm run demo -- --keep');
}

const signals = ['SIGINT', 'SIGTERM'];
// These stay in place, since Ctrl-C under npm delivers its signal twice.
for (const signal of signals) process.on(signal, () => {});

try {
  await Promise.race([demo(), ...signals.map((signal) => once(process, signal))]);
} catch (error) {
  console.error(`\nThe demo failed: ${(error as Error).message}`);
  process.exitCode = 1;
}
await stopDeployment();
process.exit();
