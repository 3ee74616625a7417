// `switchgear serve`: connects to Redis, starts the admin server, and stops both in order on a signal.
import { randomBytes } from 'node:crypto';
import { type Logger, pino } from 'pino';
import { createSwitchgear } from '../client/gear.js';
import { createApp } from './app.js';
import { TokenSet } from './auth.js';
import {
  awaitFirstConnection,
  type CleanUp,
  drain,
  listen,
  runUntilSignal,
  startOwnRedis,
  watchFile,
} from './lifecycle.js';
import { readSettings, type ServeFlags, type Settings } from './settings.js';
import { readTokensFile, type Token, type TokenList } from './tokens.js';

/** Longer than an application's, since an operator would rather wait a moment than be told the outcome is unknown. */
const REDIS_TIMEOUT_MS = 1000;

/** Resolves once the admin server listens. It then runs until SIGTERM or SIGINT, and lets the process exit. */
export async function serve(flags: ServeFlags = {}): Promise<void> {
  const settings = readSettings(flags, process.env);
  const logger = pino({ level: settings.logLevel });
  const banner = await runUntilSignal(logger, (cleanUps) => start(settings, logger, cleanUps));
  if (flags.dev) process.stdout.write(banner);
}

/** Resolves to what `--dev` prints. */
async function start(settings: Settings, logger: Logger, cleanUps: CleanUp[]): Promise<string> {
  const { namespace, host, port, tokensFile } = settings;
  const redis = settings.redisUrl ?? (await startOwnRedis(cleanUps));
  const gear = createSwitchgear({ redis, namespace, logger, timeoutMs: REDIS_TIMEOUT_MS });
  cleanUps.push(gear.close);
  await awaitFirstConnection(gear);

  const devToken: Token = { name: 'dev', role: 'operator', secret: randomBytes(18).toString('hex') };
  const tokens = settings.tokens.length > 0 ? settings.tokens : [devToken];
  const accepted = acceptTokens({ ...settings, tokens }, logger, cleanUps);

  const app = await createApp({ gear, namespace, tokens: accepted, logger });
  cleanUps.push(() => drain(app));
  const url = await listen(app, host, port, 'PORT');

  // Only what this run made up is printed: the environment's own values may be real secrets.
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
    const reload = (list: TokenList): void => {
      accept(list);
      logger.info({ tokens: list.tokens.length }, 'Reloaded the tokens');
    };
    cleanUps.push(watchFile(() => readTokensFile(tokensFile), initial, reload));
  }
  return accepted;
}
