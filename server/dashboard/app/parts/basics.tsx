import type { ComponentChildren, JSX } from 'preact';
import type { ApiError } from '../data/api.js';
import { useFleet, useSession } from '../data/hooks.js';
import { linkTo, type Target } from '../data/route.js';
import type { Change } from '../model/changes.js';
import { number, span } from '../model/format.js';
import type { Status } from '../model/status.js';

export function Brand(): JSX.Element {
  return (
    <span class="brand">
      <img src="assets/icon.svg" alt="" width="22" height="22" />
      Switchgear
    </span>
  );
}

export function Badge({ tone, label }: Pick<Status, 'tone' | 'label'>): JSX.Element {
  return <span class={`badge ${tone}`}>{label}</span>;
}

export function Panel(props: { title: string; aside?: ComponentChildren; children: ComponentChildren }): JSX.Element {
  return (
    <section class="panel" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

export function Heading({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="heading">
      <h1>{title}</h1>
      {children}
    </div>
  );
}

export function Empty({ children }: { children: ComponentChildren }): JSX.Element {
  return <p class="empty">{children}</p>;
}

/** Stands in for data that has not come, which is never shown as an empty list. */
export function Pending({ error }: { error?: ApiError | undefined }): JSX.Element {
  const fleet = useFleet();
  const problem = error ?? fleet.problem;
  return <Empty>{problem ? `Could not be read. ${problem.message}` : 'Loading…'}</Empty>;
}

export function TargetName({ name, subject }: Target): JSX.Element {
  return (
    <>
      <bdi>{name}</bdi>
      {subject && (
        <>
          {' / '}
          <bdi>{subject}</bdi>
        </>
      )}
    </>
  );
}

export function TargetLink(target: Target): JSX.Element {
  return (
    <a class="name" href={linkTo(target)}>
      <TargetName {...target} />
    </a>
  );
}

export function Reason({ text }: { text: string | null | undefined }): JSX.Element | null {
  return text ? (
    <q>
      <bdi>{text}</bdi>
    </q>
  ) : null;
}

export function Ago({ at }: { at: number }): JSX.Element {
  const date = new Date(at);
  return (
    <time dateTime={date.toISOString()} title={date.toString()}>
      {span(useFleet().api.now() - at)} ago
    </time>
  );
}

export function Meter({ used, of }: { used: number; of: number | null }): JSX.Element {
  const fraction = of ? Math.min(1, used / of) : 0;
  return (
    <span class="meter">
      <span class={fraction === 1 ? 'track full' : 'track'}>
        <span style={{ width: `${100 * fraction}%` }} />
      </span>
      {number(used)} / {of === null ? '?' : number(of)}
    </span>
  );
}

export function Facts({ items }: { items: [term: string, value: ComponentChildren][] }): JSX.Element {
  return (
    <dl class="facts">
      {items.map(([term, value]) => (
        <div key={term}>
          <dt>{term}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** A button for each change that is given. Viewers get them disabled. */
export function Actions({ changes }: { changes: (Change | false | null)[] }): JSX.Element {
  const { fleet, propose } = useSession();
  const readOnly = fleet.identity.role !== 'operator';
  const button = (change: Change): JSX.Element => (
    <button
      key={change.verb}
      type="button"
      disabled={readOnly}
      title={readOnly ? "Needs an operator's token" : undefined}
      aria-label={[change.verb, change.link, change.target.name, change.target.subject].filter(Boolean).join(' ')}
      onClick={() => propose(change)}
    >
      {change.verb}
    </button>
  );
  return <span class="actions">{changes.map((change) => change && button(change))}</span>;
}
