import { useEffect, useState } from 'preact/hooks';
import type { Kind } from '../model/status.js';
import { withQuery } from './api.js';

/** A policy, or one of its subjects. */
export interface Target {
  kind: Kind;
  name: string;
  subject?: string | null | undefined;
  member?: string | null | undefined;
}

export interface Route extends Partial<Omit<Target, 'kind'>> {
  page: string;
}

/** The place is in the fragment, which works under any path prefix and keeps subjects out of servers' logs. */
export function linkTo({ kind, name, subject, member }: Target): string {
  return withQuery(`#/${kind}s`, { name, subject, member });
}

export function pathOf({ kind, name }: Target, rest = ''): string {
  return `${kind}s/${encodeURIComponent(name)}${rest}`;
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const update = (): void => setHash(location.hash);
    update();
    addEventListener('hashchange', update);
    return () => removeEventListener('hashchange', update);
  }, []);
  const [, page = '', query] = /^#\/(\w*)\??(.*)/.exec(hash) ?? [];
  const { name, subject, member } = Object.fromEntries(new URLSearchParams(query));
  return { page, name, subject, member };
}
