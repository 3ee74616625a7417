// Keeps two servers out of one data directory.
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { uptime } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/** Redis writes this file in its data directory, and removes it as it exits. */
export const REDIS_PID_FILE = 'redis.pid';

const OWNER_PID_FILE = 'owner.pid';
/** A watcher restarts a server before its predecessor has finished stopping. */
const HANDOVER_MS = 2000;

const lockedHere = new Set<string>();

/**
 * Two servers appending to one AOF corrupt it, and Redis does not check. Resolves to a function that unlocks;
 * a lock whose holder has died is taken over.
 */
export async function lockDataDir(dataDir: string): Promise<() => void> {
  const lockFile = join(dataDir, OWNER_PID_FILE);
  const deadline = performance.now() + HANDOVER_MS;
  for (;;) {
    const holder = lockedHere.has(dataDir)
      ? process.pid
      : (livePid(lockFile) ?? livePid(join(dataDir, REDIS_PID_FILE)));
    if (holder === undefined) break;
    if (holder === process.pid || performance.now() > deadline) {
      throw new Error(
        `Another server (process ${holder}) is using ${dataDir}. Stop it, or set REDIS_URL to the Redis that it printed.`,
      );
    }
    await sleep(50);
  }
  writeFileSync(lockFile, `${process.pid}\n`, { flag: 'wx' });
  lockedHere.add(dataDir);
  return () => {
    rmSync(lockFile, { force: true });
    lockedHere.delete(dataDir);
  };
}

/** The running process that a pid file names. A stale file is removed. */
function livePid(file: string): number | undefined {
  const writtenAtMs = statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  if (writtenAtMs === undefined) return undefined;
  try {
    const pid = Number(readFileSync(file, 'utf8'));
    // Ids are reused after a reboot, and a restarted container gives this process its predecessor's.
    const sameBoot = writtenAtMs > Date.now() - uptime() * 1000;
    if (pid > 0 && pid !== process.pid && sameBoot && process.kill(pid, 0)) return pid;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EPERM') throw new Error(`Another user's server holds ${file}`);
  }
  rmSync(file, { force: true });
  return undefined;
}
