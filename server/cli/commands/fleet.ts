import type { Command } from 'commander';
import type { AuditRecord, Identity, PipelineInfo, ReplicaList } from '../../admin/schemas.js';
import { call, Failure, list, send } from '../api.js';
import { type Flags, kindArgument, parseCount, reading } from '../input.js';
import { print, show } from '../output.js';
import { auditTable, pipelineTable, replicaTable } from '../views/fleet.js';

interface AuditFlags extends Flags {
  limit: number;
  actor?: string;
}

export function addFleet(program: Command): void {
  reading(program, 'replicas', 'who is live, on which revision, and who has vanished').action(async (flags: Flags) =>
    show(flags, await call<ReplicaList>('GET', '/v1/replicas'), replicaTable),
  );
  reading(program, 'pipelines', 'retries, timeouts, fallbacks and sheds').action(async (flags: Flags) =>
    show(flags, await list<PipelineInfo>('/v1/pipelines'), pipelineTable),
  );
  reading(program, 'audit', 'who did what and why, newest first')
    .addArgument(kindArgument('[kind]'))
    .argument('[name]', "with kind: one policy's records")
    .option('--subject <subject>', "one subject's records")
    .option('--actor <name>', "the changes made with one token's name")
    .option('-n, --limit <count>', 'the most records to show', parseCount, 20)
    .action(async (kind: string | undefined, name: string | undefined, flags: AuditFlags) => {
      if (kind && name === undefined)
        throw new Failure('USAGE', `Name the ${kind} too, or leave both out for every record`);
      const { subject, actor, limit } = flags;
      show(flags, await list<AuditRecord>('/v1/audit', { kind, name, subject, actor }, limit), auditTable);
    });
  reading(program, 'whoami', "the token's name and role").action(async (flags: Flags) =>
    show(flags, await call<Identity>('GET', '/v1/whoami'), ({ name, role, namespace }) => [
      `${name}, ${role} in namespace ${namespace}`,
    ]),
  );
  reading(program, 'health', 'check the server and its Redis').action(async (flags: Flags) => {
    await call('GET', '/healthz');
    show(flags, await call('GET', '/readyz'), () => ['The server is up, and Redis takes writes.']);
  });
  program
    .command('metrics')
    .description("the fleet's metrics, as Prometheus reads them")
    .action(async () => print((await (await send('GET', '/metrics')).text()).trimEnd().split('\n')));
  program
    .command('openapi')
    .description("the API's OpenAPI document")
    .action(async () => show({ json: true }, await call('GET', '/openapi.json'), () => []));
}
