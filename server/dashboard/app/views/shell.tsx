// What surrounds every page: the header, the banners, the dialog and the receipt. It also picks the page to show.
import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { number } from '../../../describe/format.js';
import { LOSS_MEANING, recentLossAt, restoredText } from '../../../describe/replicas.js';
import { KINDS, needsAttention } from '../../../describe/status.js';
import type { Proposal } from '../changes/proposal.js';
import type { Receipt } from '../changes/receipt.js';
import { problemText } from '../data/api.js';
import type { Fleet } from '../data/fleet.js';
import { SessionContext, useFleet } from '../data/hooks.js';
import { type Route, useRoute } from '../data/route.js';
import { Badge, Brand } from '../parts/basics.js';
import { ChangeDialog } from '../parts/change-dialog.js';
import { ReceiptBar } from '../parts/receipt.js';
import { clockTime } from '../time.js';
import { AuditPage } from './audit.js';
import { BackupPage } from './backup.js';
import { BreakerPage } from './breaker.js';
import { BulkheadPage } from './bulkhead.js';
import { LimiterPage } from './limiter.js';
import { ListPage } from './list.js';
import { Overview } from './overview.js';
import { PatchesPage } from './patches.js';
import { ReplicasPage } from './replicas.js';

const TABS = ['Overview', 'Breakers', 'Bulkheads', 'Limiters', 'Patches', 'Replicas', 'Audit', 'Backup'];

function Alarm({ fleet, page }: { fleet: Fleet; page: string }): JSX.Element | null {
  const kind = KINDS.find((known) => `${known}s` === page);
  const troubled = kind ? fleet.catalogs[kind].rows.filter(({ status }) => needsAttention(status)) : [];
  if (!troubled[0]) return null;
  return (
    <span class={`alarm ${troubled[0].status.tone}`}>
      {number(troubled.length)}
      <span class="unseen"> in trouble</span>
    </span>
  );
}

function Header({ page, onSignOut }: { page: string; onSignOut(): void }): JSX.Element {
  const fleet = useFleet();
  const { name, role, namespace } = fleet.identity;
  const current = TABS.find((tab) => tab.toLowerCase() === page) ?? 'Overview';
  return (
    <header class="top">
      <div class="place">
        <Brand />
        <code title="Namespace">{namespace}</code>
      </div>
      <nav aria-label="Sections">
        {TABS.map((tab) => (
          <a key={tab} href={`#/${tab.toLowerCase()}`} aria-current={tab === current ? 'page' : undefined}>
            {tab}
            <Alarm fleet={fleet} page={tab.toLowerCase()} />
          </a>
        ))}
      </nav>
      <div class="account">
        {fleet.problem && <Badge tone="bad" label="Not live" />}
        {!fleet.problem && <Badge tone={fleet.goodAt ? 'ok' : 'idle'} label={fleet.goodAt ? 'Live' : 'Connecting'} />}
        <span class="muted who">
          <bdi>{name}</bdi> · {role === 'viewer' ? 'read-only' : role}
        </span>
        <button type="button" class="quiet" onClick={onSignOut}>
          Sign out
        </button>
      </div>
    </header>
  );
}

function ProblemBanner(): JSX.Element | null {
  const { problem, goodAt } = useFleet();
  if (!problem) return null;
  const [headline, meaning] = problemText(problem);
  return (
    <p role="alert" class="outage">
      <strong>{headline}</strong> {meaning} {goodAt && `What you see is from ${clockTime(goodAt)}. `}Trying again.
    </p>
  );
}

function DataLoss(): JSX.Element | null {
  const { replicas } = useFleet();
  const [dismissed, dismiss] = useState<string>();
  if (!replicas) return null;
  const [at, restored] = [recentLossAt(replicas), restoredText(replicas, clockTime)];
  const news = `${replicas.dataLostAt} ${replicas.restoredFrom}`;
  if (!(at || restored) || news === dismissed) return null;
  const button = (
    <button type="button" class="link" onClick={() => dismiss(news)}>
      Dismiss
    </button>
  );
  if (!at) {
    return (
      <p class="restored">
        {restored} {button}
      </p>
    );
  }
  return (
    <p role="alert" class="outage">
      <strong>Redis lost data at {clockTime(at)}.</strong> {LOSS_MEANING} Set them again, or{' '}
      <a href="#/backup">import a backup</a>.{button}
    </p>
  );
}

const DETAILS = { breaker: BreakerPage, bulkhead: BulkheadPage, limiter: LimiterPage };

function pageFor({ page, query: { name, subject, member } }: Route): JSX.Element {
  const kind = KINDS.find((known) => `${known}s` === page);
  if (kind && name) {
    const Detail = DETAILS[kind];
    return <Detail key={name} target={{ kind, name, subject, member }} />;
  }
  if (kind) return <ListPage key={kind} kind={kind} />;
  if (page === 'patches') return <PatchesPage />;
  if (page === 'replicas') return <ReplicasPage />;
  if (page === 'backup') return <BackupPage />;
  return page === 'audit' ? <AuditPage /> : <Overview />;
}

export function Shell({ fleet, onSignOut }: { fleet: Fleet; onSignOut(): void }): JSX.Element {
  const route = useRoute();
  const { name, subject } = route.query;
  const main = useRef<HTMLElement>(null);
  const [, setFrame] = useState(0);
  const [change, propose] = useState<Proposal>();
  const [receipt, setReceipt] = useState<Receipt>();
  useEffect(() => fleet.start(() => setFrame((frame) => frame + 1)), [fleet]);

  // A link that was followed, or a button whose trouble is over, leaves the page and takes the keyboard's place with it.
  useEffect(() => {
    if (document.activeElement === document.body) main.current?.focus({ preventScroll: true });
  }, [route.page, name, subject, change]);
  useEffect(() => void scrollTo(0, 0), [route.page, name, subject]);

  const troubled = fleet.rows.filter(({ status }) => needsAttention(status)).length;
  const flag = fleet.problem ? '(?) ' : troubled > 0 && `(${troubled}) `;
  useEffect(() => {
    document.title = `${flag || ''}${fleet.identity.namespace} · Switchgear`;
  }, [flag]);

  return (
    <SessionContext.Provider value={{ fleet, propose }}>
      <button type="button" class="skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <Header page={route.page} onSignOut={onSignOut} />
      <ProblemBanner />
      <DataLoss />
      <main ref={main} tabIndex={-1} class={fleet.problem && 'stale'}>
        {pageFor(route)}
      </main>
      <div role="status" class="receipts">
        {receipt && <ReceiptBar key={receipt.at} receipt={receipt} onDismiss={() => setReceipt(undefined)} />}
      </div>
      {change && <ChangeDialog change={change} onDone={setReceipt} onClose={() => propose(undefined)} />}
    </SessionContext.Provider>
  );
}
