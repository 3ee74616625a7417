import type { PermitInfo } from '../../../../admin/schemas.js';
import type { Target } from '../../data/route.js';
import { span } from '../format.js';
import type { Change } from './change.js';

export const revoke = (target: Target, { id, replica, acquiredAt }: PermitInfo, now: number): Change => ({
  ...{ target, verb: 'Revoke', link: `permit ${id} of`, done: `Revoked permit ${id} of`, danger: true },
  ...{ method: 'DELETE', route: `/permits/${encodeURIComponent(id)}` },
  consequence:
    `${replica} has held it for ${span(now - acquiredAt)}. Its place is freed now. ` +
    'The call has its signal aborted, but runs on if it ignores that.',
});
