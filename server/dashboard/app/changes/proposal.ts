// A change that the page offers: what its dialog asks, and how the answers become a request.
// The preview and the sending both use `readDraft`, so they cannot differ.

import type { Hold, Usage } from '../../../admin/schemas.js';
import { period } from '../../../describe/format.js';
import { nest } from '../../../describe/settings.js';
import type { Target } from '../../../describe/status.js';
import { readTerm, remainingMs } from '../../../describe/until.js';
import type { Method } from '../data/api.js';
import { type Edit, type Field, invalid, readEdits } from './fields.js';

export interface Lasting {
  /** What a blank means. Without it, there must be an end. */
  forever?: string;
  defaultMs?: number;
  /** The end of what is being edited, on Redis's clock. It is kept unless another time is typed. */
  endsAt?: number | null | undefined;
}

/** A warning about what is typed, and the value that would answer it. */
export interface Advice {
  text: string;
  fix?: { label: string; path: string[]; value: number };
}

export interface Form {
  /** The fields' values go in the body under this key. */
  key: 'options' | 'limits';
  fields: Field[];
  whenBlank: string;
  /** Sent when only the duration was changed. */
  renewal?: Edit[];
  /** One line for each thing that sending these edits will do. */
  preview?(edits: Edit[]): string[];
  advise?(edits: Edit[]): Advice[];
}

/** How to see whether a change still stands. */
export interface Trace<State = never> {
  /** Read after the policy's own path. It answers in the same shape as the change. */
  route: string;
  /** The change stands for as long as this gives what it gave for the change's own answer. */
  fingerprintOf(state: State, edits: Edit[]): unknown;
}

export interface Scope {
  label: string;
  change: Proposal;
}

export interface Proposal {
  target: Target;
  /** The button, and the start of the dialog's title. */
  verb: string;
  /** Between the verb and the target, in the title. */
  link?: string;
  done: string;
  consequence: string;
  danger?: boolean;
  method: Method;
  /** After the policy's own path. */
  route: string;
  lasts?: Lasting;
  form?: Form;
  body?: object;
  /** The hold that the operator was shown. The server refuses the change if there is now another. */
  hold?: Hold | null;
  /** For a change of one subject: the hold on its breaker, which applies when the subject has none. */
  breakerHold?: Hold | null;
  /** It ends the holds on the breaker's subjects, so the dialog names them. */
  endsSubjectHolds?: boolean;
  /** Names the override, assignment or ban that the change would end. */
  ends?: string | undefined;
  /** The same change to a limiter's subject, for what a colleague has set since. */
  afterConflict?(present: Usage): Proposal;
  /** What the receipt adds, given the change's answer. */
  notesOf?(answer: never, edits: Edit[]): string[];
  /** Absent for a change that happens once, and leaves nothing in force. */
  trace?: Trace;
  /** The targets that the dialog lets the operator choose from. This change is the first. */
  scopes?: Scope[];
  /** Further changes that this one needs to have its effect. The operator may tick each. */
  steps?: { why: string; label: string; change: Proposal }[];
}

/** What has been typed into a dialog. */
export interface Draft {
  edits: Edit[];
  forMs: number | undefined;
  /** When `forMs` would end, counted from the reading. */
  endsAt?: number | undefined;
}

const NO_END = /^(|forever|never|until (reset|removed|lifted))$/i;

/** What the input starts with, in a dialog opened at `now`. */
export function initialText({ defaultMs, endsAt }: Lasting, now: number): string {
  if (endsAt) return period(Math.max(1, Math.round((endsAt - now) / 1000)) * 1000);
  return defaultMs ? period(defaultMs) : '';
}

/** The `forMs` to send at `now`, or `undefined` for no end. */
function readForMs(
  { endsAt }: Lasting,
  typed: string,
  untouched: boolean,
  openedAt: number,
  now: number,
): number | undefined {
  if (endsAt && untouched) {
    if (endsAt <= now) throw invalid('It ended while this dialog was open. Say how long it should last.', 'forMs');
    return endsAt - now;
  }
  const text = typed.trim();
  if (NO_END.test(text)) return undefined;
  try {
    // Read from the dialog's opening, so that an end which passes before the sending does not move to the next day.
    return remainingMs(readTerm(text, openedAt), now);
  } catch (error) {
    throw invalid(`How long cannot be "${text}". ${(error as Error).message}`, 'forMs');
  }
}

/** Throws an `ApiError` that names the input at fault. Times are on Redis's clock. */
export function readDraft({ form, lasts }: Proposal, input: FormData, openedAt: number, now: number): Draft {
  const edits = form ? readEdits(form.key, form.fields, input) : [];
  if (!lasts) return { edits, forMs: undefined };
  const typed = String(input.get('forMs') ?? '');
  const untouched = typed === initialText(lasts, openedAt);
  const forMs = readForMs(lasts, typed, untouched, openedAt, now);
  if (forMs === undefined && !lasts.forever) throw invalid('Say how long it should last, or choose no end.', 'forMs');
  return {
    edits: edits.length === 0 && !untouched ? (form?.renewal ?? []) : edits,
    forMs,
    endsAt: forMs && now + forMs,
  };
}

export function readReason(input: FormData): string {
  const reason = String(input.get('reason')).trim();
  if (reason === '') throw invalid('Give a reason, for whoever looks next.', 'reason');
  return reason;
}

export function bodyOf({ body, form, hold, target }: Proposal, { edits, forMs }: Draft, reason: string): object {
  return {
    ...body,
    ...(form && { [form.key]: nest(edits) }),
    ...(hold !== undefined && { expectedHold: hold && { type: hold.type, since: hold.since } }),
    ...(target.allSubjects && { allSubjects: true }),
    reason,
    forMs,
  };
}
