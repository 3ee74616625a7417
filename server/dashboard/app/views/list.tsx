import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { useFleet } from '../data/hooks.js';
import { count } from '../model/format.js';
import type { Kind } from '../model/status.js';
import { Heading, Pending } from '../parts/basics.js';
import { COLUMNS } from '../parts/policy-columns.js';
import { PagedTable } from '../parts/table.js';

export function ListPage<K extends Kind>({ kind }: { kind: K }): JSX.Element {
  const { rows, complete } = useFleet().catalogs[kind];
  const [filter, setFilter] = useState('');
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

  const wanted = filter.trim().toLowerCase();
  const matches = rows.filter(({ info, status }) => `${info.name}\n${status.label}`.toLowerCase().includes(wanted));
  const none =
    rows.length > 0 ? `No ${kind} matches.` : `No ${kind}s yet. One appears as soon as a replica calls gear.${kind}().`;
  return (
    <>
      <Heading title={`${kind.charAt(0).toUpperCase()}${kind.slice(1)}s`}>
        <p class="muted">
          {rows.length > 0 && `${count(rows.length, kind)}${complete ? '' : ' read so far'}, trouble first`}
        </p>
        <input
          ref={input}
          type="search"
          aria-label="Filter by name or state"
          aria-keyshortcuts="/"
          placeholder="Filter by name or state"
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
      </Heading>
      <div class="panel">
        {matches.length > 0 || complete ? (
          <PagedTable
            key={wanted}
            columns={COLUMNS[kind]}
            items={matches}
            keyOf={({ info }) => info.name}
            empty={none}
          />
        ) : (
          <Pending />
        )}
      </div>
    </>
  );
}
