import type { JSX } from 'preact';
import type { LimiterInfo, Page } from '../../../admin/schemas.js';
import type { Row } from '../data/catalog.js';
import { useResource } from '../data/hooks.js';
import { pathOf } from '../data/route.js';
import { SubjectLink } from '../parts/text.js';
import { refusalsOf } from './limiter-top.js';

const LEADS = { breaker: 'Among them:', bulkhead: 'Busiest:', limiter: 'Most refused:' };

/** The first few subjects behind a policy's trouble, for its card. */
export function Culprits({ row: { kind, info } }: { row: Row }): JSX.Element | null {
  const target = { kind, name: info.name };
  const [route, by] = kind === 'limiter' ? ['/top', refusalsOf(info as LimiterInfo)] : ['/subjects'];
  const { data } = useResource<Page<{ subject: string }>>(pathOf(target, route), { by, limit: 3 });
  if (!data?.items.length) return null;
  return (
    <p class="chips">
      <span class="muted">{LEADS[kind]}</span>
      {data.items.map(({ subject }) => (
        <SubjectLink key={subject} {...target} subject={subject} />
      ))}
    </p>
  );
}
