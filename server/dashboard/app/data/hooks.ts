// How a component gets the fleet, and reads a route of its own.
import { createContext } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import type { Page } from '../../../admin/schemas.js';
import type { Kind } from '../../../describe/status.js';
import type { Proposal } from '../changes/proposal.js';
import { type ApiError, type Query, withQuery } from './api.js';
import type { Fleet } from './fleet.js';
import { useKept } from './route.js';

interface Session {
  fleet: Fleet;
  /** Opens the dialog that confirms a change. */
  propose(change: Proposal): void;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export const useSession = (): Session => useContext(SessionContext) as Session;
export const useFleet = (): Fleet => useSession().fleet;

export interface Resource<Data> {
  /** The last answer, which outlives a failure to refresh it. */
  data?: Data | undefined;
  error?: ApiError | undefined;
}

/** One route's answer, kept current while the component is on screen. Reads are at least `restMs` apart. */
export function useResource<Data>(route: string, query?: Query, restMs = 0): Resource<Data> {
  const fleet = useFleet();
  const path = withQuery(route, query);
  const [state, setState] = useState<Resource<Data> & { path: string }>({ path });
  useEffect(() => {
    let data: Data | undefined;
    let wanted = true;
    const poller = fleet.poll(async () => {
      let error: ApiError | undefined;
      try {
        data = await fleet.api.get<Data>(path);
      } catch (failure) {
        error = failure as ApiError;
        if (error.code === 'NOT_FOUND') data = undefined;
      }
      if (wanted) setState({ path, data, error });
      return error ? 0 : restMs;
    });
    return () => {
      wanted = false;
      fleet.release(poller);
    };
  }, [fleet, path]);
  return state.path === path ? state : {};
}

export interface Turns {
  previous: (() => void) | undefined;
  next: (() => void) | undefined;
}

/** A list that the server pages. */
export function usePages<Item>(route: string, query: Query): Resource<Page<Item>> & Turns {
  const [cursors, setCursors] = useKept<string[]>(withQuery(route, query), []);
  const resource = useResource<Page<Item>>(route, { ...query, cursor: cursors.at(-1) });
  const nextCursor = resource.data?.nextCursor;
  return {
    ...resource,
    previous: cursors.length > 0 ? () => setCursors(cursors.slice(0, -1)) : undefined,
    next: nextCursor ? () => setCursors([...cursors, nextCursor]) : undefined,
  };
}

/** What is typed into a list's filter, and how to change it. */
export type Typed = [text: string, setText: (text: string) => void];

/** The same, for a list of subjects, which the server can filter by how they start. */
export function useSubjectPages<Item>(route: string, query: Query): Resource<Page<Item>> & Turns & { filter: Typed } {
  const filter = useKept(`filter of ${withQuery(route, query)}`, '');
  return { ...usePages<Item>(route, { ...query, prefix: filter[0].trim() || undefined }), filter };
}

export function useWatch(kind: Kind, name: string): void {
  const catalog = useFleet().catalogs[kind];
  useEffect(() => catalog.watch(name), [catalog, name]);
}
