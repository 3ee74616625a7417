// Reads and checks the settings of the admin server and of the sidecar, from their flags and environment variables.
import { ConfigError } from '../client/core/errors.js';
import { parseTokens, readTokensFile, secretProblem, type Token, unquote } from './tokens.js';

/** The flags of `switchgear serve`. Each beats its environment variable. */
export interface ServeFlags {
  /** Supply a Redis and a token, where the environment names none. */
  dev?: boolean | undefined;
  port?: number | string | undefined;
  host?: string | undefined;
}

/** The flags of `switchgear sidecar`. */
export interface SidecarFlags extends ServeFlags {
  config: string;
}

interface CommonSettings {
  host: string;
  port: number;
  namespace: string;
  logLevel: string;
  /** Absent only under `--dev`. */
  redisUrl: string | undefined;
}

export interface SidecarSettings extends CommonSettings {
  /** The client's `timeoutMs`. */
  timeoutMs: number | undefined;
  /** Absent only on loopback. */
  token: string | undefined;
}

export interface Settings extends CommonSettings {
  /** Empty only under `--dev`. */
  tokens: Token[];
  /** What is wrong with the lines of the tokens file that were skipped. */
  tokenProblems: string[];
  /** The file that `tokens` came from, if any. */
  tokensFile: string | undefined;
}

const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];

/** A variable that is blank counts as unset, as Compose and Helm often leave them. */
export function readerOf(env: NodeJS.ProcessEnv): (name: string) => string | undefined {
  return (name) => unquote(env[name] ?? '') || undefined;
}

function readCommon(flags: ServeFlags, env: NodeJS.ProcessEnv, defaultPort: number): CommonSettings {
  const read = readerOf(env);
  const port = String(flags.port ?? read('PORT') ?? defaultPort);
  if (!/^\d+$/.test(port) || Number(port) > 65_535) {
    throw new ConfigError(flags.port === undefined ? 'PORT' : '--port', 'must be a whole number from 0 to 65535');
  }
  const logLevel = read('SWITCHGEAR_LOG_LEVEL')?.toLowerCase() ?? 'info';
  if (!LOG_LEVELS.includes(logLevel)) {
    throw new ConfigError('SWITCHGEAR_LOG_LEVEL', `must be one of ${LOG_LEVELS.join(', ')}`);
  }
  const redisUrl = read('REDIS_URL');
  if (redisUrl === undefined ? !flags.dev : !/^rediss?(\+\w+)?:\/\//i.test(redisUrl)) {
    throw new ConfigError('REDIS_URL', 'must be set to a URL such as redis://127.0.0.1:6379, or left unset with --dev');
  }
  const host = flags.host || read('HOST') || '127.0.0.1';
  return { host, port: Number(port), namespace: read('SWITCHGEAR_NAMESPACE') ?? 'sg', logLevel, redisUrl };
}

/** Whether only this machine can reach the host. */
export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

export function readSidecarSettings(flags: ServeFlags, env: NodeJS.ProcessEnv): SidecarSettings {
  const read = readerOf(env);
  // A sidecar often shares its service's environment, where PORT and HOST are the service's own.
  const common = readCommon(flags, { ...env, PORT: undefined, HOST: undefined }, 7422);
  const token = read('SWITCHGEAR_SIDECAR_TOKEN');
  if (token === undefined && !isLoopback(common.host)) {
    throw new ConfigError('SWITCHGEAR_SIDECAR_TOKEN', 'must be set when --host is not a loopback address');
  }
  const problem = token && secretProblem(token);
  if (problem) throw new ConfigError('SWITCHGEAR_SIDECAR_TOKEN', problem);
  const timeoutMs = read('SWITCHGEAR_TIMEOUT_MS');
  return { ...common, token, timeoutMs: timeoutMs === undefined ? undefined : Number(timeoutMs) };
}

export function readSettings(flags: ServeFlags, env: NodeJS.ProcessEnv): Settings {
  const read = readerOf(env);
  const common = readCommon(flags, env, 7420);
  const tokenList = read('SWITCHGEAR_TOKENS');
  const tokensFile = read('SWITCHGEAR_TOKENS_FILE');
  if (tokenList !== undefined && tokensFile !== undefined) {
    throw new ConfigError('SWITCHGEAR_TOKENS_FILE', 'cannot be set together with SWITCHGEAR_TOKENS');
  }
  const { tokens, problems: tokenProblems } =
    tokensFile === undefined ? { tokens: parseTokens(tokenList ?? ''), problems: [] } : readTokensFile(tokensFile);
  if (tokens.length === 0 && tokenProblems[0]) throw new ConfigError('SWITCHGEAR_TOKENS_FILE', tokenProblems[0]);
  if (tokens.length === 0 && !flags.dev) {
    throw new ConfigError(
      'SWITCHGEAR_TOKENS',
      'must be set to name:role:secret, unless you use SWITCHGEAR_TOKENS_FILE or --dev',
    );
  }
  return { ...common, tokens, tokenProblems, tokensFile };
}
