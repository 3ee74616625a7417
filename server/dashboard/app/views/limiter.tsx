import type { JSX } from 'preact';
import type { LimiterInfo, SubjectControls } from '../../../admin/schemas.js';
import { usePages, useResource } from '../data/hooks.js';
import { pathOf, type Target } from '../data/route.js';
import { Panel } from '../parts/basics.js';
import { Lookup } from '../parts/lookup.js';
import { type Column, RemoteTable } from '../parts/table.js';
import { SubjectLink } from '../parts/text.js';
import { TopSubjectsPanel } from './limiter-top.js';
import { Controls, SubjectUsage } from './limiter-usage.js';
import { PolicyPage } from './policy.js';

function Overrides({ target }: { target: Target }): JSX.Element {
  const pages = usePages<SubjectControls>(pathOf(target, '/overrides'), { limit: 10 });
  const columns: Column<SubjectControls>[] = [
    { title: 'Subject', is: 'lead', cell: ({ subject }) => <SubjectLink {...target} subject={subject} /> },
    { title: 'In force', is: 'prose', cell: (controls) => <Controls target={target} controls={controls} /> },
  ];
  return (
    <Panel title="Overrides and bans">
      <RemoteTable pages={pages} columns={columns} keyOf={({ subject }) => subject} empty="No subject has either." />
    </Panel>
  );
}

export function LimiterPage({ target }: { target: Target }): JSX.Element {
  const limiter = { kind: target.kind, name: target.name };
  const resource = useResource<LimiterInfo>(pathOf(limiter));
  const withMember = Object.values(resource.data?.rules ?? {}).some(({ perMember }) => perMember);
  const subjects = (info: LimiterInfo): JSX.Element => (
    <>
      {target.subject && (
        <Panel title="Subject usage">
          <SubjectUsage target={target} rules={info.rules} />
        </Panel>
      )}
      <TopSubjectsPanel target={limiter} info={info} />
    </>
  );
  return (
    <PolicyPage
      target={limiter}
      audited={target}
      resource={resource}
      controls={<Lookup target={target} withMember={withMember} />}
      subjects={subjects}
    >
      {() => <Overrides target={limiter} />}
    </PolicyPage>
  );
}
