// What the page knows of any change: what it asks, what it sends, and what it says afterwards.
import type { Hold } from '../../../../admin/schemas.js';
import type { Method } from '../../data/api.js';
import type { Target } from '../../data/route.js';
import type { Edit, Field } from '../fields.js';
import type { Lasting } from '../lasting.js';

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
  markOf(state: State, edits: Edit[]): unknown;
}

export interface Scope {
  label: string;
  change: Change;
}

export interface Change {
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
  /** Absent for a change that happens once, and leaves nothing in force. */
  trace?: Trace;
  /** The targets that the dialog lets the operator choose from. This change is the first. */
  scopes?: Scope[];
  /** Further changes that this one needs to have its effect. The operator may tick each. */
  steps?: { why: string; label: string; change: Change }[];
}
