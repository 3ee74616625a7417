import type { JSX } from 'preact';
import type { BreakerSubject, Page } from '../../../admin/schemas.js';
import { usePages, useResource } from '../data/hooks.js';
import { pathOf, type Target } from '../data/route.js';
import { circuitBadge, openedText, sinceText } from '../model/breaker-status.js';
import { subjectChanges } from '../model/changes/breaker.js';
import { Actions } from '../parts/actions.js';
import { Badge, Empty, Panel } from '../parts/basics.js';
import { Provenance } from '../parts/provenance.js';
import { type Column, RemoteTable } from '../parts/table.js';
import { Ago, SubjectLink } from '../parts/text.js';

function Cause(circuit: BreakerSubject): JSX.Element | null {
  const { hold, outage, lastTrip } = circuit;
  if (hold) return <Provenance {...hold} at={hold.since} />;
  const began = outage ?? lastTrip;
  if (!began) return null;
  return (
    <>
      {openedText(began)} <Ago at={began.at} />
      <p class="muted">{sinceText(circuit)}</p>
    </>
  );
}

export function TroubledSubjects({ target }: { target: Target }): JSX.Element {
  const pages = usePages<BreakerSubject>(pathOf(target, '/subjects'), { limit: 10 });
  const columns: Column<BreakerSubject>[] = [
    { title: 'Subject', is: 'lead', cell: ({ subject }) => <SubjectLink {...target} subject={subject} /> },
    { title: 'State', is: 'tight', cell: ({ state, hold }) => <Badge {...circuitBadge(state, hold?.type)} /> },
    { title: 'Why', is: 'prose', cell: (row) => <Cause {...row} /> },
    {
      title: 'Actions',
      is: 'buttons',
      cell: ({ subject, hold }) => <Actions changes={subjectChanges({ ...target, subject }, hold)} />,
    },
  ];
  return (
    <Panel title="Subjects in trouble">
      <RemoteTable
        pages={pages}
        columns={columns}
        keyOf={({ subject }) => subject}
        empty="No subject has an open circuit or a hold of its own."
      />
    </Panel>
  );
}

/** For a subject of which nothing is stored: those in trouble whose names differ from it only in case. */
export function NearSubjects({ target }: { target: Target }): JSX.Element | null {
  const { data } = useResource<Page<BreakerSubject>>(pathOf(target, '/subjects'), { limit: 500 });
  const near = data?.items.filter(({ subject }) => subject.toLowerCase() === target.subject?.toLowerCase()) ?? [];
  if (near.length === 0) return null;
  return (
    <div class="panel">
      <Empty>
        <span class="chips">
          In trouble under a close name:
          {near.map(({ subject }) => (
            <SubjectLink key={subject} {...target} subject={subject} />
          ))}
        </span>
      </Empty>
    </div>
  );
}
