// Finds programs on PATH.
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';

export const SERVER_NAMES = ['redis-server', 'valkey-server'] as const;

/** The first of the named programs in `searchPath`, a list of directories written as PATH is. */
export function findProgram(names: readonly string[], searchPath = process.env.PATH ?? ''): string | undefined {
  const directories = searchPath.split(delimiter).filter(Boolean);
  return names.flatMap((name) => directories.map((directory) => resolve(directory, name))).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
