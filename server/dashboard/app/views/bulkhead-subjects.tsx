import type { JSX } from 'preact';
import type { BulkheadDetail, BusySubject, BusySubjects } from '../../../admin/schemas.js';
import { useResource } from '../data/hooks.js';
import { pathOf, pathTo, type Target } from '../data/route.js';
import { revoke } from '../model/changes/bulkhead.js';
import { number, span } from '../model/format.js';
import { Actions, type Deferred } from '../parts/actions.js';
import { Panel, Pending } from '../parts/basics.js';
import { type Column, PagedTable } from '../parts/table.js';
import { SubjectLink } from '../parts/text.js';

const revokeOldest = (target: Target): Deferred => ({
  ...{ target, verb: 'Revoke oldest', link: 'permit of' },
  async load(api) {
    const { permits, now } = await api.get<BulkheadDetail>(pathTo(target));
    return permits[0] && revoke(target, permits[0], now);
  },
});

export function BusiestSubjects({ target }: { target: Target }): JSX.Element {
  const { data, error } = useResource<BusySubjects>(pathOf(target, '/subjects'));
  const columns: Column<BusySubject>[] = [
    { title: 'Subject', is: 'prose', cell: ({ subject }) => <SubjectLink {...target} subject={subject} /> },
    { title: 'Held', is: 'figure', cell: ({ active }) => number(active) },
    { title: 'Waiting', is: 'figure', cell: ({ queued }) => number(queued) },
    { title: 'Oldest permit', is: 'figure', cell: ({ oldestPermitAgeMs: age }) => (age === null ? '–' : span(age)) },
    {
      title: 'Actions',
      is: 'buttons',
      cell: ({ subject, active }) => <Actions changes={[active > 0 && revokeOldest({ ...target, subject })]} />,
    },
  ];
  return (
    <Panel
      title="Busiest subjects"
      aside={data?.subjectsComplete === false && <span class="muted">There may be more</span>}
    >
      {data ? (
        <PagedTable
          columns={columns}
          items={data.items}
          pageSize={10}
          keyOf={({ subject }) => subject}
          empty="No subject is busy."
        />
      ) : (
        <Pending error={error} />
      )}
    </Panel>
  );
}
