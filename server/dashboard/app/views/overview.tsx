import type { JSX } from 'preact';
import type { AuditRecord, Page } from '../../../admin/schemas.js';
import { type Row, worstFirst } from '../data/catalog.js';
import type { Fleet } from '../data/fleet.js';
import { useFleet, useResource } from '../data/hooks.js';
import { linkTo } from '../data/route.js';
import { breakerChanges } from '../model/changes/breaker.js';
import { patch } from '../model/changes/patch.js';
import { count, number } from '../model/format.js';
import { replicaStatus, VANISHED } from '../model/replicas.js';
import { KINDS, type Kind, needsAttention } from '../model/status.js';
import { Actions } from '../parts/actions.js';
import { Badge, Empty, Heading, Panel, Pending } from '../parts/basics.js';
import { Chart } from '../parts/chart.js';
import { BRIEF_COLUMNS, Why } from '../parts/policy-columns.js';
import { Table } from '../parts/table.js';
import { Ago, Label, Reason, TargetLink } from '../parts/text.js';
import { Deed } from './audit.js';
import { Culprits } from './culprits.js';

const MAX_CARDS = 6;
const MAX_ROWS = 6;
const MAX_CHANGES = 4;
const TITLES = { breaker: 'Breakers', bulkhead: 'Bulkheads', limiter: 'Limiters' };

function headline(fleet: Fleet, troubled: number): string {
  if (fleet.problem) return 'The current state is unknown';
  if (troubled > 0) return `${count(troubled, 'policy needs', 'policies need')} attention`;
  if (!fleet.complete) return 'Reading the fleet…';
  if (fleet.rows.length === 0) return 'No policies yet';
  const vanished = fleet.replicas?.vanished.length;
  if (vanished) return `${count(vanished, 'replica has', 'replicas have')} vanished`;
  return fleet.replicas?.items.length === 0 ? 'No replica is live' : 'Nothing needs attention';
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
      <Chart row={row} />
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
