// Breakers' outages: the panel on the Overview, and on each breaker's page.
import type { JSX } from 'preact';
import type { Outage } from '../../../admin/schemas.js';
import { outageLength, outageRefusals, outageStory } from '../../../describe/history.js';
import type { Target } from '../../../describe/status.js';
import { usePages } from '../data/hooks.js';
import { Badge, Panel } from '../parts/basics.js';
import { type Column, RemoteTable } from '../parts/table.js';
import { TargetLink, When } from '../parts/text.js';

const PAGE_SIZE = 5;

const COLUMNS: Column<Outage>[] = [
  {
    title: 'Circuit',
    is: 'lead',
    cell: ({ name, subject }) => <TargetLink kind="breaker" name={name} subject={subject} />,
  },
  { title: 'Began', is: 'tight', cell: ({ at }) => <When at={at} /> },
  {
    title: 'Length',
    is: 'fact',
    cell: (outage) => (outage.ongoing ? <Badge {...outageLength(outage)} /> : outageLength(outage).label),
  },
  { title: 'Refused', is: 'figure', cell: outageRefusals },
  { title: 'Cause', is: 'prose', cell: outageStory },
];

/** Without a target, it has the outages of every breaker. */
export function OutagePanel({ target }: { target?: Target }): JSX.Element {
  const pages = usePages<Outage>('outages', { name: target?.name, subject: target?.subject, limit: PAGE_SIZE });
  return (
    <Panel title="Recent outages">
      <RemoteTable
        pages={pages}
        columns={COLUMNS}
        keyOf={(outage) => pages.data?.items.indexOf(outage) ?? 0}
        empty="No outage is on record."
      />
    </Panel>
  );
}
