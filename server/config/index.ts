// Everything that `switchgear/config` exports.
import { parsePolicies, readPolicyFile } from './file.js';
import type { Policies } from './sections.js';

export type { CheckOptions, Policies, ProxyOptions } from './sections.js';

/**
 * Reads a policy file, YAML or JSON, and gives its sections as the SDK's options, by name. It needs no Redis.
 * Rejects with a `ConfigError` that names the line and the field.
 */
export async function loadPolicies(path: string | URL): Promise<Policies> {
  return parsePolicies(await readPolicyFile(path));
}
