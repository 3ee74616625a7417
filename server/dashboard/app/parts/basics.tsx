// The small pieces that every view is laid out with.
import type { ComponentChildren, JSX } from 'preact';
import { number, shorten } from '../../../describe/format.js';
import type { Uptake } from '../../../describe/replicas.js';
import type { Status } from '../../../describe/status.js';
import { type ApiError, mayHaveRun } from '../data/api.js';
import { useFleet } from '../data/hooks.js';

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

export function Meter({ used, of }: { used: number; of: number | null }): JSX.Element {
  const fraction = of === null ? 0 : Math.min(1, used / of || 0);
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

/** Why a change failed, and whether it may have been made all the same. */
export function ChangeFailure({ error }: { error: ApiError }): JSX.Element {
  return (
    <p role="alert" class="problem">
      <strong>{mayHaveRun(error) ? 'It may or may not have been applied.' : 'Nothing was changed.'}</strong>{' '}
      {error.message}
    </p>
  );
}

const MAX_LABEL = 22;

export function ReplicaChip({ label, tone, text }: Uptake & { label: string }): JSX.Element {
  return (
    <span title={label}>
      <Badge tone={tone} label={`${shorten(label, MAX_LABEL)}${text && `: ${text}`}`} />
    </span>
  );
}
