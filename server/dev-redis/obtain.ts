// Gives the path of a server program: one that the machine has, or one that is installed now.
import { join, resolve } from 'node:path';
import { findProgram, SERVER_NAMES } from './find.js';
import { installRedis, manualInstallCommand } from './install.js';

export interface ObtainOptions {
  /** Told of anything slow or lasting that is done to the machine. Default: standard error. */
  say?: ((line: string) => void) | undefined;
  /** The folder that an install goes under. Default: `.switchgear` in the working directory. */
  home?: string | undefined;
}

export const sayOnStderr = (line: string): void => void process.stderr.write(`${line}\n`);

const installPrefix = ({ home = '.switchgear' }: ObtainOptions): string => resolve(home, 'redis-install');

/** A server on PATH, or the one that an earlier run installed. */
export function existingServer(options: ObtainOptions = {}): string | undefined {
  return findProgram(SERVER_NAMES) ?? findProgram(SERVER_NAMES, join(installPrefix(options), 'bin'));
}

/** The path of a server program, installed first if the machine has none. */
export async function obtainServer(options: ObtainOptions = {}): Promise<string> {
  const binary = existingServer(options) ?? (await installRedis(installPrefix(options), options.say ?? sayOnStderr));
  if (!binary) {
    throw new Error(
      `No redis-server or valkey-server was found, and none could be installed. Run: ${manualInstallCommand()}`,
    );
  }
  return binary;
}
