// npm run chaos: real clients under seeded faults, with their history checked against docs/guarantees.md.
import { randomInt } from 'node:crypto';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { InvalidArgumentError, Option, program } from 'commander';
import { obtainServer } from '../../server/dev-redis/obtain.js';
import { check } from './checker.js';
import { bundleClient } from './client/bundle.js';
import { type Plant, plants } from './client/plant.js';
import { deployments, type Topology } from './deployments/index.js';
import { namesIn } from './discover.js';
import { fullReport, summary } from './report.js';
import { run } from './run.js';
import { FAULT_NAMES, type Plan } from './schedule.js';

interface Flags {
  seed?: number;
  seconds: number;
  minutes?: number;
  topology: Topology[];
  faults?: string[];
  keep?: true;
  plant?: Plant;
}

const upTo = (most: number) => (text: string) => {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from 1 to ${most}.`);
};

const TOPOLOGIES = Object.keys(deployments);
const flags = program
  .name('npm run chaos --')
  .option('--seed <number>', 'the seed of the schedule (default: a fresh one)', upTo(2 ** 31))
  .option('--seconds <number>', 'how long each run injects faults', upTo(600), 30)
  .addOption(new Option('--minutes <number>', 'go on with fresh seeds').argParser(upTo(1440)).conflicts('seed'))
  .addOption(new Option('--topology <names...>', 'where to run').choices(TOPOLOGIES).default(TOPOLOGIES))
  .addOption(new Option('--faults <names...>', 'inject only these').choices(FAULT_NAMES))
  .addOption(
    new Option('--plant <bug>', 'give the clients a bug, which the check must find').choices(Object.keys(plants)),
  )
  .option('--keep', 'report on a run that passes too, and keep its history')
  .parse()
  .opts<Flags>();

const home = fileURLToPath(new URL('../../.switchgear', import.meta.url));
await mkdir(home, { recursive: true });
process.env.SWITCHGEAR_TEST_SERVER ||= await obtainServer({ home });
const clientCode = await bundleClient();
const workloads = namesIn('workloads');

function commandFor({ seed, topology, seconds, faults }: Plan) {
  const words = [`npm run chaos -- --seed ${seed} --topology ${topology} --seconds ${seconds}`];
  if (faults) words.push('--faults', ...faults);
  if (flags.plant) words.push('--plant', flags.plant);
  return words.join(' ');
}

/** Runs one plan and reports on it. */
async function passes(plan: Plan) {
  const dir = await mkdtemp(join(home, `chaos-${plan.topology}-${plan.seed}-`));
  const client = join(dir, 'client.mjs');
  await writeFile(client, clientCode);
  const { history, error } = await run(plan, { program: client, dir, plant: flags.plant, workloads });
  const findings = await check(history);
  const passed = findings.length === 0 && !error;
  console.log(`${passed ? 'ok' : 'FAILED'}  ${plan.topology}, seed ${plan.seed}: ${summary(history)}`);
  if (passed && !flags.keep) await rm(dir, { recursive: true });
  else {
    const file = join(dir, 'history.json');
    await writeFile(file, JSON.stringify(history));
    for (const line of fullReport(history, findings)) console.log(line);
    if (error) console.log('The run did not finish:', error);
    console.log(`History: ${file}\nRepeat:  ${commandFor(plan)}\n`);
  }
  return passed;
}

const end = performance.now() + (flags.minutes ?? 0) * 60_000;
do {
  const seed = flags.seed ?? randomInt(1, 1e6);
  for (const topology of flags.topology) {
    if (!(await passes({ seed, topology, seconds: flags.seconds, faults: flags.faults }))) process.exitCode = 1;
  }
} while (performance.now() < end);
