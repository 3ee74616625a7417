// Keeps a child process from outliving this one.
import { type ChildProcess, spawn } from 'node:child_process';

const SCRIPT = 'read -r line; kill -s "$2" "$1"; kill -s CONT "$1"; [ -z "$3" ] || rm -rf "$3"';

/**
 * Signals `child`, even a frozen one, when this process ends, and then removes `removeDir`. No exit handler runs
 * after SIGKILL or a crash, but the kernel always closes the pipe that this small shell is reading.
 */
export function endWithThisProcess(
  child: ChildProcess,
  { signal, removeDir = '' }: { signal: 'SIGTERM' | 'SIGKILL'; removeDir?: string },
): void {
  const args = ['switchgear-watchdog', String(child.pid), signal.slice('SIG'.length), removeDir];
  const watchdog = spawn('/bin/sh', ['-c', SCRIPT, ...args], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
  watchdog.once('error', () => child.kill(signal));
  child.once('exit', () => watchdog.kill('SIGKILL'));
}
