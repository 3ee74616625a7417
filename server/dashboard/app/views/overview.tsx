// The first page: what needs attention, and a little of everything else.
import type { JSX } from 'preact';
import type { AuditRecord, LimiterInfo, Page } from '../../../admin/schemas.js';
import { count, number } from '../../../describe/format.js';
import { fleetTrouble, recentLossAt, replicaStatus, VANISHED } from '../../../describe/replicas.js';
import { KINDS, type Kind, needsAttention, worstFirst } from '../../../describe/status.js';
import { breakerChanges } from '../changes/breaker.js';
import { patch } from '../changes/patch.js';
import type { Row } from '../data/catalog.js';
import type { Fleet } from '../data/fleet.js';
import { useFleet, useResource } from '../data/hooks.js';
import { linkTo, pathOf } from '../data/route.js';
import { Badge, Empty, Heading, Panel, Pending } from '../parts/basics.js';
import { TrafficChart } from '../parts/chart.js';
import { Actions } from '../parts/controls.js';
import { Table } from '../parts/table.js';
import { Ago, Label, Reason, SubjectLink, TargetLink, Why } from '../parts/text.js';
import { Deed } from './audit.js';
import { refusalsOf } from './limiter.js';
import { BRIEF_COLUMNS } from './list.js';
import { OutagePanel } from './outages.js';

const MAX_CARDS = 6;
const MAX_ROWS = 6;
const MAX_CHANGES = 4;
const TITLES = { breaker: 'Breakers', bulkhead: 'Bulkheads', limiter: 'Limiters' };

const LEADS = { breaker: 'Among them:', bulkhead: 'Busiest:', limiter: 'Most refused:' };

/** The first few subjects behind a policy's trouble, for its card. */
function Culprits({ row: { kind, info } }: { row: Row }): JSX.Element | null {
  const target = { kind, name: info.name };
  const [route, by] = kind === 'limiter' ? ['/top', refusalsOf(info as LimiterInfo)] : ['/subjects'];
  const { data } = useResource<Page<{ subject: string }>>(pathOf(target, route), { by, limit: 3 });
  if (!data?.items.length) return null;
  return (
    <p class="chips">
      <span class="muted">{LEADS[kind]}</span>
      {data.items.map(({ subject }) => (
        <SubjectLink key={subject} {...target} subject={subject} />
      ))}
    </p>
  );
}

function headline(fleet: Fleet, troubled: number): string {
  if (fleet.problem) return 'The current state is unknown';
  if (troubled > 0) return `${count(troubled, 'policy needs', 'policies need')} attention`;
  if (!fleet.complete || !fleet.replicas) return 'Reading the fleet…';
  if (fleet.rows.length === 0 && recentLossAt(fleet.replicas) === undefined) return 'No policies yet';
  return fleetTrouble(fleet.replicas) ?? 'Nothing needs attention';
}

function Card({ row }: { row: Row }): JSX.Element {
  const { kind, info, status } = row;
  return (
    <article class={`panel card ${status.tone}`} aria-label={`${kind} ${info.name}`}>
      <header>
        <h2>
          <TargetLink kind={kind} name={info.name} /> <span class="muted">{kind}</span>
        </h2>
        <Badge {...status} />
      </header>
      <div class="why">
        <Why {...status} />
        <Culprits row={row} />
      </div>
      <TrafficChart kind={kind} name={info.name} view="card" />
      <footer>
        <Actions changes={'probes' in info ? breakerChanges(info) : [info.options && patch(kind, info)]} />
        <a href={linkTo({ kind, name: info.name })}>Details</a>
      </footer>
    </article>
  );
}

function Summary<K extends Kind>({ kind }: { kind: K }): JSX.Element | null {
  const { rows } = useFleet().catalogs[kind];
  if (rows.length === 0) return null;
  return (
    <Panel title={TITLES[kind]} aside={<a href={`#/${kind}s`}>All {number(rows.length)}</a>}>
      <Table columns={BRIEF_COLUMNS[kind]} items={rows.slice(0, MAX_ROWS)} keyOf={({ info }) => info.name} empty="" />
    </Panel>
  );
}

function Replicas(): JSX.Element {
  const { replicas } = useFleet();
  const live = replicas?.items.map((replica) => ({ ...replica, status: replicaStatus(replica, replicas) })) ?? [];
  const vanished = replicas?.vanished.map((replica) => ({ ...replica, status: VANISHED })) ?? [];
  const rows = [...vanished, ...live].sort(worstFirst);
  return (
    <Panel title="Replicas" aside={rows.length > 0 && <a href="#/replicas">All {number(rows.length)}</a>}>
      {!replicas && <Pending />}
      {replicas && rows.length === 0 && <Empty>None is live.</Empty>}
      <ul class="feed">
        {rows.slice(0, MAX_ROWS).map(({ id, label, status }) => (
          <li key={id} class="spread">
            <Label text={label} />
            <Badge {...status} />
          </li>
        ))}
      </ul>
    </Panel>
  );
}

function RecentChanges(): JSX.Element {
  const { data, error } = useResource<Page<AuditRecord>>('audit', { limit: MAX_CHANGES });
  return (
    <Panel title="Recent changes" aside={<a href="#/audit">Audit log</a>}>
      {!data && <Pending error={error} />}
      {data?.items.length === 0 && <Empty>No change is on record.</Empty>}
      <ul class="feed">
        {data?.items.map((record) => (
          <li key={record.id}>
            <p class="spread">
              <span>
                <bdi>{record.actor}</bdi> <Deed record={record} />
              </span>
              <Ago at={record.at} />
            </p>
            <p class="muted">
              <Reason text={record.reason} />
            </p>
          </li>
        ))}
      </ul>
    </Panel>
  );
}

export function Overview(): JSX.Element {
  const fleet = useFleet();
  const { rows, complete } = fleet;
  const troubled = rows.filter(({ status }) => needsAttention(status)).sort(worstFirst);
  const patched = rows.filter(({ info }) => info.patch).length;
  return (
    <>
      <Heading title={headline(fleet, troubled.length)}>
        {rows.length > 0 && (
          <p class="muted">
            {count(rows.length, 'policy', 'policies')}
            {!complete && ' read so far'}
            {troubled.length > MAX_CARDS && `; the worst ${MAX_CARDS} are here, and each list starts with the rest`}
            {patched > 0 && ' · '}
            {patched > 0 && <a href="#/patches">{number(patched)} patched</a>}
          </p>
        )}
      </Heading>
      <div class="cards">
        {troubled.slice(0, MAX_CARDS).map((row) => (
          <Card key={`${row.kind}:${row.info.name}`} row={row} />
        ))}
      </div>
      <div class="columns">
        <div class="stack">
          {fleet.catalogs.breaker.rows.length > 0 && <OutagePanel />}
          {KINDS.map((kind) => (
            <Summary key={kind} kind={kind} />
          ))}
          {rows.length === 0 && (
            <Panel title="Policies">
              {complete ? (
                <Empty>
                  A breaker, bulkhead or limiter appears here as soon as a replica declares it on this Redis, in the
                  namespace <code>{fleet.identity.namespace}</code>.
                </Empty>
              ) : (
                <Pending />
              )}
            </Panel>
          )}
        </div>
        <div class="stack">
          <Replicas />
          <RecentChanges />
        </div>
      </div>
    </>
  );
}
