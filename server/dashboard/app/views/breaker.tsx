// The page of a breaker, or of one of its subjects.
import type { JSX } from 'preact';
import type { BreakerDetail, BreakerSubject, Page } from '../../../admin/schemas.js';
import {
  circuitBadge,
  countsOf,
  type Episode,
  episodesOf,
  isUnknownSubject,
  listedSubjectStatus,
  NO_TROUBLED_SUBJECT,
} from '../../../describe/breaker.js';
import type { Target } from '../../../describe/status.js';
import { breakerChanges, hasSubjects, subjectChanges } from '../changes/breaker.js';
import { useFleet, useResource, useSubjectPages } from '../data/hooks.js';
import { pathOf, pathTo } from '../data/route.js';
import { Badge, Empty, Facts, Panel } from '../parts/basics.js';
import { Actions, Lookup } from '../parts/controls.js';
import { type Column, PagedTable, RemoteTable } from '../parts/table.js';
import { Ago, Reason, SubjectLink, When, Why } from '../parts/text.js';
import { clockTime } from '../time.js';
import { OutagePanel } from './outages.js';
import { PolicyPage } from './policy.js';

function TroubledSubjects({ target, info }: { target: Target; info: BreakerDetail }): JSX.Element {
  const { api } = useFleet();
  const pages = useSubjectPages<BreakerSubject>(pathOf(target, '/subjects'), { limit: 10 });
  const columns: Column<BreakerSubject>[] = [
    { title: 'Subject', is: 'lead', cell: ({ subject }) => <SubjectLink {...target} subject={subject} /> },
    { title: 'State', is: 'tight', cell: ({ state, hold }) => <Badge {...circuitBadge(state, hold?.type)} /> },
    { title: 'Why', is: 'prose', cell: (row) => <Why {...listedSubjectStatus(row, api.now())} /> },
    {
      title: 'Actions',
      is: 'buttons',
      cell: ({ subject, hold }) => <Actions changes={subjectChanges({ ...target, subject }, { hold }, info)} />,
    },
  ];
  return (
    <Panel title="Subjects in trouble">
      <RemoteTable pages={pages} columns={columns} keyOf={({ subject }) => subject} empty={NO_TROUBLED_SUBJECT} />
    </Panel>
  );
}

/** For a subject of which nothing is stored: those in trouble whose names differ from it only in case. */
function NearSubjects({ target }: { target: Target }): JSX.Element | null {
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

const HISTORY: Column<Episode>[] = [
  { title: 'When', is: 'tight', cell: ({ at }) => <When at={at} /> },
  { title: 'Became', is: 'tight', cell: ({ became }) => <Badge {...became} /> },
  {
    title: 'Cause',
    is: 'prose',
    cell: ({ text, reason }) => (
      <>
        {text}
        {reason && ': '}
        <Reason text={reason} />
      </>
    ),
  },
];

function History({ info }: { info: BreakerDetail }): JSX.Element {
  const episodes = episodesOf(info, clockTime);
  const since = info.since === null ? 'No calls lately' : <Ago at={info.since} />;
  const whose = info.subject === null && hasSubjects(info) && <span class="muted">Of calls without a subject</span>;
  return (
    <Panel title="History" aside={whose}>
      <Facts items={[['In this state since', since], ...countsOf(info)]} />
      <PagedTable
        columns={HISTORY}
        items={episodes}
        pageSize={8}
        keyOf={(episode) => episodes.indexOf(episode)}
        empty="No change of state is on record."
      />
    </Panel>
  );
}

export function BreakerPage({ target }: { target: Target }): JSX.Element {
  const resource = useResource<BreakerDetail>(pathTo(target));
  const subjects = (info: BreakerDetail): JSX.Element | false =>
    target.subject
      ? isUnknownSubject(info) && <NearSubjects target={target} />
      : hasSubjects(info) && <TroubledSubjects target={target} info={info} />;
  return (
    <PolicyPage<BreakerDetail>
      target={target}
      resource={resource}
      controls={<Lookup target={target} />}
      changes={breakerChanges}
      subjects={subjects}
    >
      {(info) => (
        <>
          <OutagePanel key={target.subject} target={target} />
          <History info={info} />
        </>
      )}
    </PolicyPage>
  );
}
