// The page that lists live and vanished replicas.
import type { JSX } from 'preact';
import type { ReplicaInfo, VanishedReplica } from '../../../admin/schemas.js';
import { number } from '../../../describe/format.js';
import { configProblems, replicaStatus, VANISHED, VANISHED_MEANING } from '../../../describe/replicas.js';
import { type Status, worstFirst } from '../../../describe/status.js';
import { useFleet } from '../data/hooks.js';
import { Badge, Empty, Heading, Panel, Pending } from '../parts/basics.js';
import { type Column, PagedTable } from '../parts/table.js';
import { Ago, Label, TargetLink, When } from '../parts/text.js';

const MAX_LINKS = 5;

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

const LABEL_COLUMN: Column<{ label: string }> = {
  title: 'Replica',
  is: 'lead',
  cell: ({ label }) => (
    <strong>
      <Label text={label} />
    </strong>
  ),
};

const COLUMNS: Column<ReplicaInfo & { status: Status }>[] = [
  LABEL_COLUMN,
  { title: 'State', is: 'tight', cell: ({ status }) => <Badge {...status} /> },
  { title: 'Revision', is: 'figure', cell: ({ revision }) => number(revision) },
  { title: 'Policies', is: 'figure', cell: ({ policies }) => number(policies) },
  { title: 'Started', is: 'fact', cell: ({ startedAt }) => <Ago at={startedAt} /> },
  { title: 'Last seen', is: 'fact', cell: ({ lastSeenAt }) => <Ago at={lastSeenAt} /> },
  { title: 'Declared differently', is: 'fact', cell: ({ differences }) => <PolicyLinks policies={differences} /> },
  { title: 'Ignored patches', is: 'fact', cell: ({ ignoredPatches }) => <PolicyLinks policies={ignoredPatches} /> },
];

const VANISHED_COLUMNS: Column<VanishedReplica>[] = [
  LABEL_COLUMN,
  { title: 'State', is: 'tight', cell: () => <Badge {...VANISHED} /> },
  { title: 'Last seen', is: 'fact', cell: ({ lastSeenAt }) => <When at={lastSeenAt} /> },
  {
    title: 'Declared',
    is: 'fact',
    cell: ({ declared }) => (declared ? <PolicyLinks policies={declared} /> : 'Not known'),
  },
];

function Vanished({ replicas }: { replicas: VanishedReplica[] }): JSX.Element | null {
  if (replicas.length === 0) return null;
  return (
    <Panel title="Vanished">
      <Empty>{VANISHED_MEANING}</Empty>
      <PagedTable columns={VANISHED_COLUMNS} items={replicas} pageSize={10} keyOf={({ id }) => id} empty="" />
    </Panel>
  );
}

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
      {configProblems(replicas?.items ?? []).map((problem) => (
        <Panel key={problem} title="Policies not loaded">
          <Empty>{problem}</Empty>
        </Panel>
      ))}
      <Vanished replicas={replicas?.vanished ?? []} />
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
