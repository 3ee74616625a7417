// A call's own limits for one rule, as the short text that Redis stores with the charge. See docs/internals/storage.md.
import type { RuleLimits } from './types.js';

/** `undefined` if the limits set nothing. */
export function encodePlan({ limit, windowMs, burst, anchorDay, timeZone }: RuleLimits): string | undefined {
  return [limit, windowMs, burst, anchorDay, timeZone].join().replace(/,+$/, '') || undefined;
}

export function decodePlan(text: string): RuleLimits {
  const fields = text.split(',');
  const [limit, windowMs, burst, anchorDay] = fields.map((field) => (field === '' ? undefined : Number(field)));
  const given = Object.entries({ limit, windowMs, burst, anchorDay, timeZone: fields[4] || undefined });
  return Object.fromEntries(given.filter(([, value]) => value !== undefined));
}
