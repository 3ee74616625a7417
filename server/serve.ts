// `switchgear serve`: connects to Redis, starts the admin server, and stops both in order on a signal.
import { randomBytes } from 'node:crypto';
import type { AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { FastifyInstance } from 'fastify';
import { type Logger, pino } from 'pino';
import { ConfigError } from '../client/core/errors.js';
import { createSwitchgear, type Switchgear } from '../client/gear.js';
import { createApp } from './app.js';
import { TokenSet } from './auth.js';
import { startDevRedis } from './dev-redis/index.js';
import { readSettings, type ServeFlags, type Settings } from './settings.js';
import { type Token, type TokenList, watchTokensFile } from './tokens.js';

/** Longer than an application's, since an operator would rather wait a moment than be told the outcome is unknown. */
const REDIS_TIMEOUT_MS = 1000;
const FIRST_CONNECTION_MS = 2000;
/** How long requests under way have to finish, once the server is told to stop. */
const DRAIN_MS = 5000;
const SETTING_NAMES: Record<string, string> = { redis: 'REDIS_URL', namespace: 'SWITCHGEAR_NAMESPACE' };

type CleanUp = () => Promise<unknown>;

/** Resolves once the admin server listens. It then runs until SIGTERM or SIGINT, and lets the process exit. */
export async function serve(flags: ServeFlags = {}): Promise<void> {
  const settings = readSettings(flags, process.env);
  const logger = pino({ level: settings.logLevel });
  const cleanUps: CleanUp[] = [];
  const stop = async (): Promise<void> => {
    for (const cleanUp of cleanUps.splice(0).reverse()) {
      await cleanUp().catch((err) => logger.error({ err }, 'A step of the shutdown failed'));
    }
  };
  const banner = await start(settings, logger, cleanUps).catch(async (error) => {
    await stop();
    throw inTermsOfSettings(error);
  });
  // These stay in place, since Ctrl-C under npm delivers its signal twice.
  for (const signal of ['SIGTERM', 'SIGINT'] as const) {
    process.on(signal, () => {
      if (cleanUps.length > 0) logger.info({ signal }, 'Shutting down');
      void stop();
    });
  }
  if (flags.dev) process.stdout.write(banner);
}

/** Resolves to what `--dev` prints. */
async function start(settings: Settings, logger: Logger, cleanUps: CleanUp[]): Promise<string> {
  const { namespace, host, port, tokensFile } = settings;
  let redis = settings.redisUrl;
  if (redis === undefined) {
    const own = await startDevRedis({ dataDir: resolve('.switchgear', 'data') });
    cleanUps.push(own.stop);
    redis = own.url;
  }
  const gear = createSwitchgear({ redis, namespace, logger, timeoutMs: REDIS_TIMEOUT_MS });
  cleanUps.push(gear.close);
  await awaitFirstConnection(gear);

  const devToken: Token = { name: 'dev', role: 'operator', secret: randomBytes(18).toString('hex') };
  const tokens = settings.tokens.length > 0 ? settings.tokens : [devToken];
  const accepted = acceptTokens({ ...settings, tokens }, logger, cleanUps);

  const app = await createApp({ gear, namespace, tokens: accepted, logger });
  cleanUps.push(() => drain(app));
  await app.listen({ host, port, listenTextResolver: (address) => `Listening at ${address}` });

  // Only what this run made up is printed: the environment's own values may be real secrets.
  const url = urlOf(app.server.address() as AddressInfo);
  const ownToken = tokens.includes(devToken);
  return [
    '\nSwitchgear is running\n',
    `  URL    ${url}`,
    `  Token  ${ownToken ? devToken.secret : `from SWITCHGEAR_TOKENS${tokensFile ? '_FILE' : ''}`}`,
    `  Redis  ${settings.redisUrl === undefined ? redis : 'from REDIS_URL'}\n`,
    ownToken ? `For the CLI: export SWITCHGEAR_URL=${url} SWITCHGEAR_TOKEN=${devToken.secret}\n\n` : '',
  ].join('\n');
}

/** The tokens that the server accepts. If they came from a file, the set follows it. */
function acceptTokens({ tokens, tokenProblems, tokensFile }: Settings, logger: Logger, cleanUps: CleanUp[]): TokenSet {
  const accepted = new TokenSet([]);
  const accept = (list: TokenList): void => {
    accepted.replace(list.tokens, list.problems);
    for (const problem of list.problems) logger.error({ problem }, 'The tokens file has a problem');
  };
  const initial = { tokens, problems: tokenProblems };
  accept(initial);
  if (tokensFile !== undefined) {
    const unwatch = watchTokensFile(tokensFile, initial, (list) => {
      accept(list);
      logger.info({ tokens: list.tokens.length }, 'Reloaded the tokens');
    });
    cleanUps.push(async () => unwatch());
  }
  return accepted;
}

/** Wrong credentials stop the start. A Redis that is merely down does not: the server answers 503 until it is back. */
async function awaitFirstConnection(gear: Switchgear): Promise<void> {
  await Promise.race([gear.ready(), sleep(FIRST_CONNECTION_MS, undefined, { ref: false })]);
}

async function drain(app: FastifyInstance): Promise<void> {
  // A kept-alive connection turns idle, rather than closing, when its last request is answered.
  const sweeper = setInterval(() => app.server.closeIdleConnections(), 50);
  const deadline = setTimeout(() => app.server.closeAllConnections(), DRAIN_MS);
  await app.close().finally(() => {
    clearInterval(sweeper);
    clearTimeout(deadline);
  });
}

function urlOf({ address, family, port }: AddressInfo): string {
  if (address === '0.0.0.0' || address === '::') return `http://127.0.0.1:${port}`;
  return `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`;
}

function inTermsOfSettings(error: unknown): unknown {
  if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') {
    return new ConfigError('PORT', `${(error as AddressInfo).port} is in use: choose another with PORT or --port`);
  }
  const setting = error instanceof ConfigError && SETTING_NAMES[error.field];
  return setting ? new ConfigError(setting, error.message.slice(error.field.length + 1)) : error;
}
