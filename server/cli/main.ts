#!/usr/bin/env node
// The `switchgear` command. Each file in commands/ adds its own commands, and holds their output too.
import { createRequire } from 'node:module';
import { Command } from 'commander';
import type { ServeFlags } from '../settings.js';
import { addBackup } from './commands/backup.js';
import { addBreakers } from './commands/breakers.js';
import { addBulkheads } from './commands/bulkheads.js';
import { addFleet } from './commands/fleet.js';
import { addHistory } from './commands/history.js';
import { addLimiters } from './commands/limiters.js';
import { addPatches } from './commands/patches.js';
import { addSidecar } from './commands/sidecar.js';
import { addStatus } from './commands/status.js';
import { addUsage } from './commands/usage.js';
import { addWatch } from './commands/watch.js';
import { type OutputFlags, report, say } from './output.js';

const GROUPS = {
  'In an incident:': [addStatus, addWatch, addHistory],
  'Breakers:': [addBreakers],
  'Limiters:': [addLimiters, addUsage],
  'Bulkheads:': [addBulkheads],
  'Any policy:': [addPatches],
  'Fleet and server:': [addFleet, addBackup, addServe],
  'Any language:': [addSidecar],
};

function addServe(program: Command): void {
  program
    .command('serve')
    .summary('run the admin server')
    .description(
      'Run the admin server. It reads REDIS_URL, SWITCHGEAR_TOKENS or SWITCHGEAR_TOKENS_FILE, SWITCHGEAR_NAMESPACE, PORT and HOST.',
    )
    .option('--dev', 'start a Redis and make up a token, where the environment names none')
    .option('--port <port>', 'port to listen on (default: PORT, or 7420)')
    .option('--host <host>', 'address to listen on (default: HOST, or 127.0.0.1)')
    .action(async (flags: ServeFlags) => {
      // Loaded on demand, so that the other commands do not wait for Fastify and ioredis.
      const { serve } = await import('../serve.js');
      await serve(flags);
    });
}

const EPILOGUE = `
Environment:
  SWITCHGEAR_URL    the admin server (default: http://127.0.0.1:7420)
  SWITCHGEAR_TOKEN  a viewer's or an operator's secret

Example:
  switchgear trip payments --for 10m --reason "provider incident"`;

let flags: OutputFlags = {};

const program = new Command('switchgear')
  .description("See and control a fleet's circuit breakers, rate limits and bulkheads.")
  .option('-V, --version', 'print the version')
  .on('option:version', () => {
    console.log(createRequire(import.meta.url)('switchgear/package.json').version);
    process.exit();
  })
  .addHelpText('after', EPILOGUE)
  .configureHelp({
    subcommandTerm: (command) => `${command.name()} ${command.usage().replace('[options]', '').trim()}`,
  })
  .configureOutput({
    outputError: (text) =>
      say(
        ...text
          .trimEnd()
          .replace(/('--token)=.*'/, "$1'")
          .split('\n'),
      ),
  })
  .showHelpAfterError('Add --help for usage.')
  .hook('preAction', (_, command) => {
    flags = command.opts();
    // A reader that has seen enough, such as `head`, is no failure. A server outlives the reader of its log.
    if (!['serve', 'sidecar'].includes(command.name())) process.stdout.on('error', leave);
  });

function leave(error: NodeJS.ErrnoException): void {
  if (error.code !== 'EPIPE') report(error, flags);
  process.exit();
}

for (const [heading, adders] of Object.entries(GROUPS)) {
  program.commandsGroup(heading);
  for (const add of adders) add(program);
}

await program.parseAsync().catch((error) => report(error, flags));
