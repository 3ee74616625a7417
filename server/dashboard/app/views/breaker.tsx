import type { JSX } from 'preact';
import type { BreakerDetail } from '../../../admin/schemas.js';
import { useResource } from '../data/hooks.js';
import { pathTo, type Target } from '../data/route.js';
import { countsOf } from '../model/breaker-status.js';
import { breakerChanges, hasSubjects } from '../model/changes/breaker.js';
import { type Episode, episodesOf } from '../model/history.js';
import { Badge, Facts, Panel } from '../parts/basics.js';
import { Lookup } from '../parts/lookup.js';
import { type Column, PagedTable } from '../parts/table.js';
import { Ago, Reason, When } from '../parts/text.js';
import { NearSubjects, TroubledSubjects } from './breaker-subjects.js';
import { PolicyPage } from './policy.js';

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
  const episodes = episodesOf(info);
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
      ? !info.stored && <NearSubjects target={target} />
      : hasSubjects(info) && <TroubledSubjects target={target} />;
  return (
    <PolicyPage<BreakerDetail>
      target={target}
      resource={resource}
      controls={<Lookup target={target} />}
      changes={breakerChanges}
      subjects={subjects}
    >
      {(info) => <History info={info} />}
    </PolicyPage>
  );
}
