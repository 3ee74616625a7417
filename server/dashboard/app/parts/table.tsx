// Tables, whole or a page at a time.
import type { ComponentChildren, JSX } from 'preact';
import type { Page } from '../../../admin/schemas.js';
import { number } from '../../../describe/format.js';
import type { Resource, Turns, Typed } from '../data/hooks.js';
import { amendQuery, useKept, useRoute } from '../data/route.js';
import { Empty, Pending } from './basics.js';
import { filtered } from './controls.js';

const PAGE_SIZE = 25;

export interface Column<Item> {
  title: string;
  cell(item: Item): ComponentChildren;
  /** How it is laid out: see styles/table.css. */
  is?: 'lead' | 'figure' | 'fact' | 'prose' | 'trend' | 'buttons' | 'tight';
}

interface TableProps<Item> {
  columns: Column<Item>[];
  items: readonly Item[];
  keyOf(item: Item): string | number;
  empty: ComponentChildren;
}

export function Table<Item>({ columns, items, keyOf, empty }: TableProps<Item>): JSX.Element {
  if (items.length === 0) return <Empty>{empty}</Empty>;
  return (
    <table>
      <thead>
        <tr>
          {columns.map(({ title, is }) => (
            <th key={title} scope="col" class={is}>
              <span class={is === 'buttons' ? 'unseen' : undefined}>{title}</span>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {items.map((item) => (
          <tr key={keyOf(item)}>
            {columns.map(({ title, cell, is }) => (
              <td key={title} class={is} data-title={title}>
                {cell(item)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Pager({ previous, next, children }: Turns & { children?: ComponentChildren }): JSX.Element | null {
  if (!previous && !next) return null;
  return (
    <footer class="pager">
      <span class="muted">{children}</span>
      <button type="button" disabled={!previous} onClick={previous}>
        Previous
      </button>
      <button type="button" disabled={!next} onClick={next}>
        Next
      </button>
    </footer>
  );
}

function OnePage<Item>({
  pageSize = PAGE_SIZE,
  wanted,
  setPage,
  ...props
}: TableProps<Item> & { pageSize?: number; wanted: number; setPage(page: number): void }): JSX.Element {
  const total = props.items.length;
  const last = Math.max(0, Math.ceil(total / pageSize) - 1);
  const page = Math.min(wanted, last);
  const [start, end] = [page * pageSize, Math.min(total, (page + 1) * pageSize)];
  return (
    <>
      <Table {...props} items={props.items.slice(start, end)} />
      <Pager
        previous={page > 0 ? () => setPage(page - 1) : undefined}
        next={page < last ? () => setPage(page + 1) : undefined}
      >
        {number(start + 1)}–{number(end)} of {number(total)}
      </Pager>
    </>
  );
}

function SubjectFilter({ label, typed: [text, setText] }: { label: string; typed: Typed }): JSX.Element {
  return (
    <div class="subject-filter">
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        autocapitalize="off"
        spellcheck={false}
        maxLength={256}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
    </div>
  );
}

/** For a list that the page holds whole. A list of subjects gets a filter. */
export function PagedTable<Item>(props: TableProps<Item> & { pageSize?: number }): JSX.Element {
  // The titles tell it from the view's other tables.
  const name = props.columns.map(({ title }) => title).join();
  const [{ text, page }, keep] = useKept(name, { text: '', page: 0 });
  const ofSubjects = props.columns[0]?.title === 'Subject' && (text !== '' || props.items.length > 1);
  const subjectOf = (item: Item): [string] => [String((item as { subject?: string }).subject)];
  return (
    <>
      {ofSubjects && (
        <SubjectFilter label="Filter these subjects" typed={[text, (typed) => keep({ text: typed, page: 0 })]} />
      )}
      <OnePage
        {...props}
        items={filtered([...props.items], text, subjectOf)}
        empty={text ? 'No subject in this list matches.' : props.empty}
        wanted={page}
        setPage={(wanted) => keep({ text, page: wanted })}
      />
    </>
  );
}

/** The same, for the one list of a view. Its page number is kept in the address. */
export function MainTable<Item>(props: TableProps<Item>): JSX.Element {
  const wanted = Math.max(0, Number.parseInt(useRoute().query.page ?? '', 10) - 1 || 0);
  return (
    <OnePage {...props} wanted={wanted} setPage={(page) => amendQuery({ page: page > 0 ? page + 1 : undefined })} />
  );
}

/** For a list that the server pages. */
export function RemoteTable<Item>({
  pages: { data, error, previous, next, filter },
  ...props
}: Omit<TableProps<Item>, 'items'> & { pages: Resource<Page<Item>> & Turns & { filter?: Typed } }): JSX.Element {
  const none = filter?.[0] ? 'No subject in this list starts with that. Capitals count.' : props.empty;
  const empty = previous || next ? 'Nothing on this page.' : none;
  return (
    <>
      {filter && <SubjectFilter label="Subject starts with" typed={filter} />}
      {data ? <Table {...props} items={data.items} empty={empty} /> : <Pending error={error} />}
      <Pager previous={previous} next={next} />
    </>
  );
}
