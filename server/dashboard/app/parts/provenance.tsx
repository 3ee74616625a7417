import type { JSX } from 'preact';
import type { PatchedField } from '../../../admin/schemas.js';
import { useFleet } from '../data/hooks.js';
import { ending } from '../model/format.js';
import { Ago, Reason } from './text.js';

/** Who set something, when and why, and how long it has left. */
export function Provenance({ by, at, reason, expiresAt }: Omit<PatchedField, 'field' | 'value'>): JSX.Element {
  const now = useFleet().api.now();
  return (
    <>
      <p>
        <bdi>{by ?? 'An operator'}</bdi>
        {reason && ': '}
        <Reason text={reason} />
      </p>
      <p class="muted">
        Set <Ago at={at} />, {ending(expiresAt, now, 'with no end')}
      </p>
    </>
  );
}
