// The commands that run the sidecar and check its policy file. None of them calls the admin server.
// Each loads its code on demand, so that the other commands do not wait for Fastify and ioredis.
import type { Command } from 'commander';
import type { SidecarFlags } from '../../settings.js';
import { type OutputFlags, show } from '../output.js';

export function addSidecar(program: Command): void {
  program
    .command('sidecar')
    .summary('run a policy file for a service in any language')
    .description(
      'Run a policy file for a service in any language. It reads REDIS_URL, SWITCHGEAR_NAMESPACE, SWITCHGEAR_TIMEOUT_MS and SWITCHGEAR_SIDECAR_TOKEN.',
    )
    .option('--config <file>', 'the policy file, YAML or JSON', 'switchgear.yaml')
    .option('--dev', 'start a Redis, if REDIS_URL names none')
    .option('--port <port>', 'port to listen on (default: 7422)')
    .option('--host <host>', 'address to listen on (default: 127.0.0.1). Any but loopback needs a token')
    .action(async (flags: SidecarFlags) => {
      const { runSidecar } = await import('../../sidecar/main.js');
      await runSidecar(flags);
    });

  program
    .command('check')
    .description('check a policy file, without Redis')
    .argument('<file>')
    .option('--json', 'print its policies as the SDK gets them')
    .action(async (path: string, flags: OutputFlags) => {
      const { loadPolicies } = await import('../../config/index.js');
      show(flags, await loadPolicies(path), (policies) => {
        const sizes = Object.entries(policies).map(([section, entries]) => [section, Object.keys(entries).length]);
        const counts = sizes.filter(([, size]) => size !== 0).map(([section, size]) => `${section}: ${size}`);
        return [`The file is valid (${counts.join(', ')}).`];
      });
    });

  program
    .command('schema')
    .description("the policy file's JSON Schema, for editors")
    .action(async () => {
      const { policyFileSchema } = await import('../../config/sections.js');
      show({ json: true }, policyFileSchema(), () => []);
    });
}
