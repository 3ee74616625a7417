// One subject's usage of a limiter, in words.
import type { Usage } from '../../../admin/schemas.js';
import { span } from './format.js';
import type { Status } from './status.js';

export const SOURCES: Record<Usage['limitsFrom'], string> = {
  declaration: "These limits are the limiter's declared ones.",
  patch: "These limits come from the limiter's patch.",
  call: 'These limits are the plan that the application passed with its last call.',
  override: "These limits come from an operator's override.",
};

export function verdictOf({ allowed, reason, retryAfterMs, ban, override, shadow, stored }: Usage): Status {
  if (ban) return { tone: 'bad', label: 'Banned' };
  if (allowed === null) return { tone: 'idle', label: 'No rule applies' };
  if (allowed && !stored && !override) {
    const why = 'Nothing is stored for this subject. It has spent nothing lately, or it is spelled differently.';
    return { tone: 'idle', label: 'Nothing stored', why };
  }
  if (allowed) return { tone: 'ok', label: 'Allowed' };
  const wait = retryAfterMs === null ? '' : ` for ${span(retryAfterMs)}`;
  const locked = reason === 'blocked';
  if (!shadow) return { tone: 'warn', label: `${locked ? 'Locked out' : 'Limited'}${wait}` };
  return {
    tone: 'note',
    label: `Would be ${locked ? 'locked out' : 'limited'}${wait}`,
    why: 'Shadow mode lets its calls through.',
  };
}
