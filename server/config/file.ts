// Reads a policy file, in three steps:
//
//   1. yaml.ts turns its text into a tree in which every value is still text.
//   2. values.ts gives each value the type that the SDK's schema asks for.
//   3. The policies are declared on a client with no Redis (sections.ts), so the SDK itself says what is wrong.
import { readFile, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { ConfigError } from '../../client/core/errors.js';
import { createSwitchgear } from '../../client/gear.js';
import { declarePolicies, FileSchema, type Policies, SECTIONS } from './sections.js';
import { typedValue } from './values.js';
import { FileError, lineOf, parseYaml } from './yaml.js';

const MAX_FILE_BYTES = 1024 * 1024;

/** A file's text, or else why there is none. */
export type PolicyFile = { name: string } & ({ text: string } | { problem: string });

/** Never rejects. */
export async function readPolicyFile(path: string | URL): Promise<PolicyFile> {
  const name = basename(String(path));
  try {
    const stats = await stat(path);
    if (!stats.isFile()) return { name, problem: 'is not a regular file' };
    if (stats.size > MAX_FILE_BYTES) return { name, problem: 'is over 1 MiB' };
    const bytes = await readFile(path);
    return { name, text: new TextDecoder(encodingOf(bytes)).decode(bytes) };
  } catch (error) {
    return { name, problem: `cannot be read (${(error as NodeJS.ErrnoException).code})` };
  }
}

/** Windows PowerShell writes UTF-16. `@exodus/bytes` is an ES module, which this CommonJS entry point cannot load. */
function encodingOf(bytes: Buffer): string {
  const mark = bytes.toString('hex', 0, 2);
  if (mark === 'fffe') return 'utf-16le';
  return mark === 'feff' ? 'utf-16be' : 'utf-8';
}

/** Throws a `ConfigError` whose message starts with the file's name and the line. */
export function parsePolicies(file: PolicyFile): Policies {
  if ('problem' in file) throw new ConfigError(file.name, file.problem);
  try {
    return checkedPolicies(file.text);
  } catch (error) {
    if (!(error instanceof FileError)) throw error;
    const message = `${file.name}, line ${error.line}: ${error.message}`;
    throw Object.assign(new ConfigError(error.field || file.name, ''), { message });
  }
}

function checkedPolicies(text: string): Policies {
  const tree = parseYaml(text);
  const given = typedValue(tree, [FileSchema], '') as Record<string, object>;
  const sections = Object.keys(SECTIONS).map((section) => [section, given[section] ?? {}] as const);
  // A file that is being written is empty for a moment, and must not withdraw every policy.
  if (sections.every(([, entries]) => Object.keys(entries).length === 0)) {
    throw new FileError(1, '', 'The file declares no policies');
  }
  const policies = Object.fromEntries(sections) as unknown as Policies;
  const trial = createSwitchgear({ redis: 'memory' });
  try {
    declarePolicies(trial, policies);
    return policies;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    throw new FileError(lineOf(tree, error.field), error.field, error.message.slice(error.field.length + 1));
  } finally {
    void trial.close();
  }
}
