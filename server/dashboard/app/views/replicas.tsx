import type { JSX } from 'preact';
import type { ReplicaInfo, ReplicaList } from '../../../../client/admin/schemas.js';
import { worstFirst } from '../data/catalog.js';
import { useFleet } from '../data/hooks.js';
import { number } from '../model/format.js';
import type { Status } from '../model/status.js';
import { SILENT_MS } from '../model/uptake.js';
import { Ago, Badge, Heading, Pending, TargetLink } from '../parts/basics.js';
import { type Column, PagedTable } from '../parts/table.js';

const MAX_LINKS = 5;

export function replicaStatus(replica: ReplicaInfo, { revision, now }: ReplicaList): Status {
  if (now - replica.lastSeenAt >= SILENT_MS) return { tone: 'bad', label: 'Silent' };
  if (replica.revision !== revision) return { tone: 'warn', label: 'Behind' };
  if (replica.ignoredPatches.length > 0) return { tone: 'warn', label: 'Ignores a patch' };
  return { tone: 'ok', label: 'Up to date' };
}

function PolicyLinks({ policies }: { policies: ReplicaInfo['differences'] }): JSX.Element {
  return (
    <span class="chips">
      {policies.slice(0, MAX_LINKS).map((policy) => (
        <TargetLink key={`${policy.kind}:${policy.name}`} {...policy} />
      ))}
      {policies.length > MAX_LINKS && <span class="muted">and more</span>}
      {policies.length === 0 && <span class="muted">None</span>}
    </span>
  );
}

const COLUMNS: Column<ReplicaInfo & { status: Status }>[] = [
  { title: 'Replica', is: 'lead', cell: ({ label }) => <bdi class="name">{label}</bdi> },
  { title: 'State', is: 'tight', cell: ({ status }) => <Badge {...status} /> },
  { title: 'Revision', is: 'figure', cell: ({ revision }) => number(revision) },
  { title: 'Policies', is: 'figure', cell: ({ policies }) => number(policies) },
  { title: 'Started', is: 'fact', cell: ({ startedAt }) => <Ago at={startedAt} /> },
  { title: 'Last seen', is: 'fact', cell: ({ lastSeenAt }) => <Ago at={lastSeenAt} /> },
  { title: 'Declared differently', is: 'fact', cell: ({ differences }) => <PolicyLinks policies={differences} /> },
  { title: 'Ignored patches', is: 'fact', cell: ({ ignoredPatches }) => <PolicyLinks policies={ignoredPatches} /> },
];

export function ReplicasPage(): JSX.Element {
  const { replicas } = useFleet();
  const rows = replicas?.items.map((replica) => ({ ...replica, status: replicaStatus(replica, replicas) }));
  return (
    <>
      <Heading title="Replicas">
        <p class="muted">
          {replicas && `${number(replicas.items.length)} live · newest patch revision ${replicas.revision}`}
        </p>
      </Heading>
      <div class="panel">
        {rows ? (
          <PagedTable
            columns={COLUMNS}
            items={rows.sort(worstFirst)}
            keyOf={({ id }) => id}
            empty="No replica is live. A process appears here once it declares a policy."
          />
        ) : (
          <Pending />
        )}
      </div>
    </>
  );
}
