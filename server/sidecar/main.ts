// `switchgear sidecar`: an ordinary replica that runs a policy file for a service in any language.
// This file is the process. app.ts has its routes, and ../config reads the file.
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { type Logger, pino } from 'pino';
import { createSwitchgear } from '../../client/index.js';
import { type PolicyFile, parsePolicies, readPolicyFile } from '../config/file.js';
import { declarePolicies } from '../config/sections.js';
import { awaitFirstConnection, type CleanUp, drain, listen, runUntilSignal, startOwnRedis } from '../lifecycle.js';
import { readSidecarSettings, type SidecarFlags, type SidecarSettings } from '../settings.js';
import { createSidecarApp } from './app.js';
import { Permits } from './permits.js';
import { newReceipts, type Sidecar } from './state.js';

const POLL_MS = 500;
/** The whole shutdown fits in the 30 s that Kubernetes allows by default. */
const SHUTDOWN_MS = 25_000;
/** Of that, how long callers have to give back their permits and receipts. */
const GIVE_BACK_MS = 20_000;

/** Resolves once the sidecar listens. It then runs until SIGTERM or SIGINT, and lets the process exit. */
export async function runSidecar(flags: SidecarFlags): Promise<void> {
  const settings = readSidecarSettings(flags, process.env);
  const logger = pino({ level: settings.logLevel });
  const banner = await runUntilSignal(logger, (cleanUps) => start(flags.config, settings, logger, cleanUps));
  if (flags.dev) process.stdout.write(banner);
}

/** Resolves to what `--dev` prints. */
async function start(path: string, settings: SidecarSettings, logger: Logger, cleanUps: CleanUp[]): Promise<string> {
  const { namespace, timeoutMs, host, port, token, redisUrl } = settings;
  const file = await readPolicyFile(path);
  const policies = parsePolicies(file);
  const redis = redisUrl ?? (await startOwnRedis(cleanUps));
  const replica = `${hostname()}:${process.pid} (sidecar)`;
  const gear = createSwitchgear({ redis, namespace, timeoutMs, replica, logger });
  cleanUps.push(gear.close);

  const sidecar: Sidecar = {
    gear,
    logger,
    declared: gear.redeclare(() => declarePolicies(gear, policies)),
    permits: new Permits(),
    receipts: newReceipts(),
    isFileBad: false,
    isRedisDown: false,
    isStopping: false,
  };
  gear.on('degraded', () => Object.assign(sidecar, { isRedisDown: true }));
  gear.on('recovered', () => Object.assign(sidecar, { isRedisDown: false }));
  cleanUps.push(watchFile(path, file, (changed) => reload(sidecar, changed)));
  await awaitFirstConnection(gear);

  const app = await createSidecarApp(sidecar, token);
  cleanUps.push(async () => {
    const stoppedAt = performance.now();
    await awaitGiveBack(sidecar);
    await drain(app, SHUTDOWN_MS - (performance.now() - stoppedAt));
  });
  const url = await listen(app, host, port, '--port');
  return `\nThe sidecar is running\n\n  URL    ${url}\n  Redis  ${redisUrl === undefined ? redis : 'from REDIS_URL'}\n\n`;
}

/** The file is checked whole before anything is declared, so a bad one changes nothing. */
function reload(sidecar: Sidecar, file: PolicyFile): void {
  const { gear, logger } = sidecar;
  try {
    sidecar.declared = gear.redeclare(() => declarePolicies(gear, parsePolicies(file)));
    sidecar.isFileBad = false;
    logger.info('Reloaded the policy file');
  } catch (error) {
    sidecar.isFileBad = true;
    logger.error({ problem: (error as Error).message }, 'The policy file has a problem, so the old policies stay');
  }
}

/**
 * Calls `onChange` when the file changes, and on SIGHUP. Returns the function that stops it.
 * It polls, since a file watcher loses a file that is replaced, as editors and Kubernetes do.
 */
function watchFile(path: string, initial: PolicyFile, onChange: (file: PolicyFile) => void): CleanUp {
  let handled = initial;
  let previous = initial;
  let isStopped = false;
  // Reads follow one another, so that an older text never replaces a newer one.
  let reading = Promise.resolve();
  const read = (isAsked: boolean): void => {
    reading = reading.then(async () => {
      const file = await readPolicyFile(path);
      // Half of a file that is being written may be valid, so a change must be read twice.
      const hasChanged = isDeepStrictEqual(file, previous) && !isDeepStrictEqual(file, handled);
      previous = file;
      if (isStopped || !(isAsked || hasChanged)) return;
      handled = file;
      onChange(file);
    });
  };
  const poll = setInterval(() => read(false), POLL_MS).unref();
  // This stays in place, since without a listener SIGHUP would kill a sidecar that is draining.
  process.on('SIGHUP', () => read(true));
  return async () => {
    isStopped = true;
    clearInterval(poll);
  };
}

/** A service is stopped together with its sidecar, and must still reach it to end the work that it has begun. */
async function awaitGiveBack(sidecar: Sidecar): Promise<void> {
  sidecar.isStopping = true;
  const deadline = performance.now() + GIVE_BACK_MS;
  while (sidecar.permits.size + sidecar.receipts.size > 0 && performance.now() < deadline) await sleep(50);
}
