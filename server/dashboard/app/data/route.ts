// Addresses: of the page's own views, and of the API's routes.
import { useLayoutEffect, useState } from 'preact/hooks';
import type { Target } from '../../../describe/status.js';
import { type Query, withQuery } from './api.js';

export interface Route {
  page: string;
  /** The target on screen, or a list's filters. */
  query: Record<string, string | undefined>;
}

/** The place is in the fragment, which works under any path prefix and keeps subjects out of servers' logs. */
export function linkTo({ kind, name, subject, member }: Target): string {
  return withQuery(`#/${kind}s`, { name, subject, member });
}

export function pathOf({ kind, name }: Target, rest = ''): string {
  return `${kind}s/${encodeURIComponent(name)}${rest}`;
}

/** The same path, aimed at the target's subject and member. */
export function pathTo(target: Target, rest = ''): string {
  return withQuery(pathOf(target, rest), { subject: target.subject, member: target.member });
}

function routeOf(hash: string): Route {
  const [, page = '', query] = /^#\/(\w*)\??(.*)/.exec(hash) ?? [];
  return { page, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Changes part of the address without adding to the history, so that Back returns to a list as it was left. */
export function amendQuery(changes: Query): void {
  const { page, query } = routeOf(location.hash);
  history.replaceState(null, '', withQuery(`#/${page}`, { ...query, ...changes }));
  dispatchEvent(new Event('hashchange'));
}

/** State that belongs to this step of the browser's history, so that Back and a reload bring it back. */
export function useKept<Value>(key: string, initial: Value): [Value, (value: Value) => void] {
  const [, redraw] = useState(0);
  function keep(value: Value): void {
    history.replaceState({ ...history.state, [key]: value }, '');
    redraw((count) => count + 1);
  }
  return [history.state?.[key] ?? initial, keep];
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const update = (): void => setHash(location.hash);
    addEventListener('hashchange', update);
    return () => removeEventListener('hashchange', update);
  }, []);
  return routeOf(hash);
}
