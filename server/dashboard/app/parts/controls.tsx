// The controls beside a heading or in a row: buttons for changes, a list's filter, and the look-up of a subject.
import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Target } from '../../../describe/status.js';
import type { Proposal } from '../changes/proposal.js';
import type { Api } from '../data/api.js';
import { useSession } from '../data/hooks.js';
import { amendQuery, linkTo, useRoute } from '../data/route.js';

/** A change whose dialog needs more than its row in a list holds. If that cannot be read, the target's page opens. */
export interface Deferred extends Pick<Proposal, 'verb' | 'link' | 'target'> {
  load(api: Api): Promise<Proposal | undefined>;
}

/** A button for each change that is given. Viewers get them disabled. */
export function Actions({ changes }: { changes: (Proposal | Deferred | false | null)[] }): JSX.Element {
  const { fleet, propose } = useSession();
  const readOnly = fleet.identity.role !== 'operator';

  async function begin(action: Proposal | Deferred): Promise<void> {
    const change = 'load' in action ? await action.load(fleet.api).catch(() => undefined) : action;
    if (change) propose(change);
    else location.hash = linkTo(action.target);
  }

  function button(action: Proposal | Deferred): JSX.Element {
    const { verb, link, target } = action;
    return (
      <button
        key={verb}
        type="button"
        disabled={readOnly}
        title={readOnly ? "Needs an operator's token" : undefined}
        aria-label={[verb, link, target.name, target.subject, target.member].filter(Boolean).join(' ')}
        onClick={() => void begin(action)}
      >
        {verb}
      </button>
    );
  }
  return <span class="actions">{changes.map((action) => action && button(action))}</span>;
}

/** The items whose name, or other text, holds what was typed. An exact name comes first; the rest keep their order. */
export function filtered<Item>(
  items: Item[],
  typed: string,
  textsOf: (item: Item) => [name: string, ...string[]],
): Item[] {
  const exact = typed.trim();
  const wanted = exact.toLowerCase();
  if (wanted === '') return items;
  const closeness = (item: Item): number => {
    const [name] = textsOf(item);
    return Number(name === exact) + Number(name.toLowerCase() === wanted);
  };
  return items
    .filter((item) => textsOf(item).some((text) => text.toLowerCase().includes(wanted)))
    .sort((a, b) => closeness(b) - closeness(a));
}

/** A list's filter. Its text is kept in the address as `filter`, and `/` moves to it. */
export function Filter({ label }: { label: string }): JSX.Element {
  const { filter = '' } = useRoute().query;
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    function focusFilter(event: KeyboardEvent): void {
      if (event.key !== '/' || (event.target as Element).matches('input, select')) return;
      event.preventDefault();
      input.current?.focus();
    }
    addEventListener('keydown', focusFilter);
    return () => removeEventListener('keydown', focusFilter);
  }, []);
  return (
    <input
      ref={input}
      type="search"
      aria-label={label}
      aria-keyshortcuts="/"
      placeholder={label}
      value={filter}
      onInput={(event) => amendQuery({ filter: event.currentTarget.value, page: undefined })}
    />
  );
}

/** A subject reached by a link may hold what cannot be typed, such as a line break or an outer space. That is kept. */
export function typedInto(form: FormData, name: string, linked: string | null | undefined): string {
  const typed = String(form.get(name) ?? '');
  return linked && typed === linked.replace(/[\r\n]/g, '') ? linked : typed.trim();
}

/** Goes to one subject's page, or with a blank subject back to the policy's own. */
export function Lookup({ target, withMember = false }: { target: Target; withMember?: boolean }): JSX.Element {
  function submit(event: Event): void {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    const read = (name: 'subject' | 'member'): string => typedInto(form, name, target[name]);
    location.hash = linkTo({ ...target, subject: read('subject'), member: read('member') });
  }
  const input = (name: 'subject' | 'member', label: string): JSX.Element => (
    <input
      key={`${name}:${target[name]}`}
      name={name}
      aria-label={label}
      placeholder={label}
      defaultValue={target[name] ?? ''}
      autocapitalize="off"
      spellcheck={false}
    />
  );
  return (
    <form class="lookup" onSubmit={submit}>
      {input('subject', 'Subject')}
      {withMember && input('member', 'Member')}
      <button type="submit">Look up</button>
    </form>
  );
}
