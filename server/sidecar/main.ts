// `switchgear sidecar`: an ordinary replica that runs a policy file for a service in any language.
// This file is the process. app.ts has its routes, and ../config reads the file.
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Logger, pino } from 'pino';
import { createSwitchgear } from '../../client/index.js';
import { type PolicyFile, parsePolicies, readPolicyFile } from '../config/file.js';
import { declarePolicies, type Policies } from '../config/sections.js';
import {
  awaitFirstConnection,
  type CleanUp,
  drain,
  listen,
  runUntilSignal,
  startOwnRedis,
  watchFile,
} from '../lifecycle.js';
import { readSidecarSettings, type SidecarFlags, type SidecarSettings } from '../settings.js';
import { createSidecarApp } from './app.js';
import { createSidecar, type Sidecar } from './state.js';

/** The whole shutdown fits in the 30 s that Kubernetes allows by default. */
const SHUTDOWN_MS = 25_000;
/** Of that, how long callers have to give back their permits and receipts. */
const GIVE_BACK_MS = 20_000;

/** The policy file, as it was at the start. */
interface Source {
  path: string;
  file: PolicyFile;
  policies: Policies;
}

/** Resolves once the sidecar listens. It then runs until SIGTERM or SIGINT, and lets the process exit. */
export async function runSidecar(flags: SidecarFlags): Promise<void> {
  const settings = readSidecarSettings(flags, process.env);
  const logger = pino({ level: settings.logLevel });
  // Checked first, or `runUntilSignal` would report a stray `redis:` in the file as a mistake in REDIS_URL.
  const file = await readPolicyFile(flags.config);
  const source = { path: flags.config, file, policies: parsePolicies(file) };
  const banner = await runUntilSignal(logger, (cleanUps) => start(source, settings, logger, cleanUps));
  if (flags.dev) process.stdout.write(banner);
}

/** Resolves to what `--dev` prints. */
async function start(
  { path, file, policies }: Source,
  settings: SidecarSettings,
  logger: Logger,
  cleanUps: CleanUp[],
): Promise<string> {
  const { namespace, timeoutMs, host, port, token, redisUrl } = settings;
  const redis = redisUrl ?? (await startOwnRedis(cleanUps));
  const replica = `${hostname()}:${process.pid} (sidecar)`;
  const gear = createSwitchgear({ redis, namespace, timeoutMs, replica, logger });
  cleanUps.push(gear.close);

  const sidecar = createSidecar(gear, logger, policies);
  cleanUps.push(
    watchFile(
      () => readPolicyFile(path),
      file,
      (changed) => reload(sidecar, changed),
    ),
  );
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

/** A service is stopped together with its sidecar, and must still reach it to end the work that it has begun. */
async function awaitGiveBack(sidecar: Sidecar): Promise<void> {
  sidecar.isStopping = true;
  const deadline = performance.now() + GIVE_BACK_MS;
  while (sidecar.permits.size + sidecar.receipts.size > 0 && performance.now() < deadline) await sleep(50);
}
