// Installs a Redis without root, with whichever package manager the machine has.
import { execFile } from 'node:child_process';
import { mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { findProgram, SERVER_NAMES } from './find.js';

interface Installer {
  program: string;
  /** Where the server ends up, for the user. */
  describe(prefix: string): string;
  /** Resolves to the directory that now holds the server. */
  install(prefix: string): Promise<string>;
}

const INSTALL_TIMEOUT_MS = 15 * 60_000;

/** Resolves to the program's output. A failure's message holds the command and what it wrote to stderr. */
export async function run(program: string, args: string[], timeoutMs = INSTALL_TIMEOUT_MS): Promise<string> {
  const { stdout } = await promisify(execFile)(program, args, { timeout: timeoutMs, maxBuffer: 2 ** 26 });
  return stdout.trim();
}

/** Keeps a folder out of git, whichever project it is in. */
export function ignoreInGit(dir: string): Promise<void> {
  return writeFile(join(dir, '.gitignore'), '*\n');
}

/** Installs a conda-forge package, such as `redis-server=8`, and resolves to the directory of its programs. */
export async function installWithMicromamba(prefix: string, spec = 'redis-server'): Promise<string> {
  await run('micromamba', ['create', '--yes', '--prefix', prefix, '--override-channels', '-c', 'conda-forge', spec]);
  return join(prefix, 'bin');
}

const APT_LAUNCHER = `#!/bin/sh
root="\${0%/*}/../root"
for dir in "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
  LD_LIBRARY_PATH="$dir\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
export LD_LIBRARY_PATH
exec "$root/usr/bin/redis-server" "$@"
`;

/**
 * `apt-get install` would need root and would start a system service. Downloading the packages, with whatever
 * libraries this machine lacks, and unpacking them under `prefix` does neither.
 */
async function unpackWithApt(prefix: string): Promise<string> {
  const apt = join(prefix, 'apt');
  const archives = join(apt, 'archives');
  const lists = join(apt, 'lists');
  const bin = join(prefix, 'bin');
  for (const dir of [join(archives, 'partial'), join(lists, 'partial'), bin]) await mkdir(dir, { recursive: true });

  const settings = [`Dir::State::Lists=${lists}`, `Dir::Cache=${apt}`, 'Debug::NoLocking=1'];
  const aptGet = (...args: string[]): Promise<string> =>
    run('apt-get', [...settings.flatMap((s) => ['-o', s]), ...args]);
  await aptGet('update');
  await aptGet(
    'install',
    '--download-only',
    '--reinstall',
    '--no-install-recommends',
    '--yes',
    'redis-server',
    'redis-tools',
  );
  for (const file of await readdir(archives)) {
    if (file.endsWith('.deb')) await run('dpkg-deb', ['--extract', join(archives, file), join(prefix, 'root')]);
  }
  await rm(apt, { recursive: true });
  await writeFile(join(bin, 'redis-server'), APT_LAUNCHER, { mode: 0o755 });
  return bin;
}

async function installWithBrew(): Promise<string> {
  await run('brew', ['install', 'redis']);
  return join(await run('brew', ['--prefix', 'redis']), 'bin');
}

const INSTALLERS: readonly Installer[] = [
  { program: 'micromamba', describe: (prefix) => `from conda-forge into ${prefix}`, install: installWithMicromamba },
  { program: 'apt-get', describe: (prefix) => `unpacked into ${prefix}, with no service`, install: unpackWithApt },
  { program: 'brew', describe: () => 'brew install redis', install: installWithBrew },
];

/** Tries each package manager on PATH in turn, and resolves to the first server that runs. */
export async function installRedis(prefix: string, say: (line: string) => void): Promise<string | undefined> {
  for (const { program, describe, install } of INSTALLERS) {
    if (!findProgram([program])) continue;
    say(`No Redis found. Installing one with ${program} (${describe(prefix)}).`);
    try {
      const binary = findProgram(SERVER_NAMES, await install(prefix));
      if (!binary) throw new Error('it left no redis-server');
      await run(binary, ['--version']);
      if (binary.startsWith(prefix)) await ignoreInGit(prefix);
      return binary;
    } catch (error) {
      say(`${program} did not work: ${(error as Error).message.trim()}`);
      await rm(prefix, { recursive: true, force: true });
    }
  }
  return undefined;
}

const MANUAL_COMMANDS = {
  brew: 'brew install redis',
  dnf: 'sudo dnf install valkey',
  pacman: 'sudo pacman -S valkey',
  apk: 'apk add redis',
  zypper: 'sudo zypper install redis',
};

/** The one command most likely to get this machine a Redis. */
export function manualInstallCommand(): string {
  const known = Object.entries(MANUAL_COMMANDS).find(([program]) => findProgram([program]));
  if (known) return known[1];
  if (process.platform === 'win32') return 'winget install Docker.DockerDesktop';
  return process.platform === 'darwin' ? MANUAL_COMMANDS.brew : 'sudo apt-get install redis-server';
}
