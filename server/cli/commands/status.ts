import type { Command } from 'commander';
import type { BreakerInfo, BulkheadInfo, Identity, LimiterInfo, ReplicaList } from '../../admin/schemas.js';
import { call, list } from '../api.js';
import { type Flags, reading } from '../input.js';
import { show } from '../output.js';
import { type Status, statusView } from '../views/status.js';

async function readStatus(): Promise<Status> {
  const [{ namespace, tokenProblems }, breakers, limiters, bulkheads, replicas] = await Promise.all([
    call<Identity>('GET', '/v1/whoami'),
    list<BreakerInfo>('/v1/breakers'),
    list<LimiterInfo>('/v1/limiters'),
    list<BulkheadInfo>('/v1/bulkheads'),
    call<ReplicaList>('GET', '/v1/replicas'),
  ]);
  return {
    namespace,
    tokenProblems,
    breakers: breakers.items,
    limiters: limiters.items,
    bulkheads: bulkheads.items,
    replicas: replicas.items,
    vanished: replicas.vanished,
    dataLostAt: replicas.dataLostAt,
    now: replicas.now,
  };
}

export function addStatus(program: Command): void {
  reading(program, 'status', 'what is open, and why').action(async (flags: Flags) =>
    show(flags, await readStatus(), statusView),
  );
}
