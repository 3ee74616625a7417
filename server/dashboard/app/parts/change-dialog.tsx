// The dialog that confirms a change, and its inputs.
import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { HeldSubject, Page, Usage } from '../../../admin/schemas.js';
import { afterExpiryText, expectedSubjectHolds, holdText, SUBJECT_HOLDS_NAMED } from '../../../describe/breaker.js';
import { type Edit, type Field, invalid, isDuration, nameOf, textOf } from '../changes/fields.js';
import {
  type Draft,
  type Form,
  initialText,
  type Lasting,
  type Proposal,
  readDraft,
  readReason,
  type Scope,
} from '../changes/proposal.js';
import { apply, type Receipt, withPresentHold } from '../changes/receipt.js';
import type { ApiError } from '../data/api.js';
import { useFleet } from '../data/hooks.js';
import { pathOf, pathTo } from '../data/route.js';
import { clockTime } from '../time.js';
import { ChangeFailure } from './basics.js';
import { Reason, TargetName } from './text.js';

const COMMON_DURATIONS = ['5m', '15m', '1h', '4h', '1d', '7d'];

function FieldInput({ field, name }: { field: Field; name: string }): JSX.Element {
  const { path, initial, hint } = field;
  return (
    <label class="field" for={name}>
      <bdi>{nameOf(field)}</bdi>
      {typeof initial === 'boolean' ? (
        <input id={name} name={name} type="checkbox" defaultChecked={initial} />
      ) : (
        <input
          id={name}
          name={name}
          inputMode={isDuration(field) ? 'text' : 'decimal'}
          autocapitalize="off"
          defaultValue={textOf(path, initial)}
          placeholder={hint}
        />
      )}
    </label>
  );
}

/** Sets an input as though the value had been typed. */
function typeInto(id: string, value: number): void {
  const input = document.getElementById(id) as HTMLInputElement;
  input.value = String(value);
  input.dispatchEvent(new Event('input', { bubbles: true }));
  input.focus();
}

/** The options, and what sending the `edits` made so far would do. */
function FormFields({ form, edits }: { form: Form; edits: Edit[] }): JSX.Element {
  const inputName = (field: Pick<Field, 'path'>): string => `${form.key}.${nameOf(field)}`;
  return (
    <>
      <div class="fields">
        {form.fields.map((field) => (
          <FieldInput key={nameOf(field)} field={field} name={inputName(field)} />
        ))}
      </div>
      <ul class="effects" aria-live="polite">
        {form.preview?.(edits).map((line) => (
          <li key={line} class="aside note">
            {line}
          </li>
        ))}
        {form.advise?.(edits).map(({ text, fix }) => (
          <li key={text} class="aside warn">
            {text}
            {fix && (
              <button type="button" onClick={() => typeInto(inputName(fix), fix.value)}>
                {fix.label}
              </button>
            )}
          </li>
        ))}
      </ul>
    </>
  );
}

/** `endsAt` is the end that the typed text gives, if it gives one. */
function LastingInput(props: { lasts: Lasting; openedAt: number; endsAt: number | undefined }): JSX.Element {
  const { lasts, openedAt, endsAt } = props;
  const end = endsAt ? `Ends at ${clockTime(endsAt)}.` : 'Such as 10m, 1h30m, until 18:00 or until 15 Jan.';
  return (
    <div>
      <label>
        How long
        <input
          name="forMs"
          list="durations"
          autocapitalize="off"
          aria-describedby="end"
          defaultValue={initialText(lasts, openedAt)}
          placeholder={lasts.forever}
        />
      </label>
      <datalist id="durations">
        {COMMON_DURATIONS.map((text) => (
          <option key={text} value={text} />
        ))}
      </datalist>
      <p id="end" class="muted hint">
        {end} {lasts.forever && `Blank means ${lasts.forever.toLowerCase()}.`}
      </p>
    </div>
  );
}

function Scopes(props: { scopes: Scope[]; onChoose(change: Proposal): void }): JSX.Element {
  return (
    <fieldset class="scopes">
      <legend class="unseen">Applies to</legend>
      {props.scopes.map(({ label, change }, index) => (
        <label key={label} class="choice">
          <input type="radio" name="scope" defaultChecked={index === 0} onChange={() => props.onChoose(change)} />
          {label}
        </label>
      ))}
    </fieldset>
  );
}

function Steps({ steps = [] }: Pick<Proposal, 'steps'>): JSX.Element {
  return (
    <>
      {steps.map(({ why, label }) => (
        <div key={label} class="aside warn">
          {why}
          <label class="choice">
            <input type="checkbox" name={label} />
            {label}
          </label>
        </div>
      ))}
    </>
  );
}

/** The holds that the change ends. They are read once, so that none joins the list after the operator has read it. */
function useSubjectHolds({ target, endsSubjectHolds }: Proposal): Page<HeldSubject> | undefined {
  const { api } = useFleet();
  const [holds, setHolds] = useState<Page<HeldSubject>>();
  useEffect(() => {
    if (!endsSubjectHolds) return;
    // If they cannot be read, none is named. The server then leaves colleagues' holds, and the receipt says so.
    api.get<Page<HeldSubject>>(pathOf(target, `/holds?limit=${SUBJECT_HOLDS_NAMED}`)).then(setHolds, () => {});
  }, [endsSubjectHolds]);
  return endsSubjectHolds ? holds : undefined;
}

function SubjectHolds({ items, nextCursor, now }: Page<HeldSubject>): JSX.Element | null {
  if (items.length === 0) return null;
  return (
    <div class="aside warn">
      This ends {items.length === 1 ? 'the hold on a subject' : 'the holds on these subjects'}:
      <ul class="named">
        {items.map(({ subject, hold }) => (
          <li key={subject}>
            <strong>
              <bdi>{subject}</bdi>
            </strong>{' '}
            {holdText(hold, now)}
            {hold.reason && ': '}
            <Reason text={hold.reason} />
          </li>
        ))}
      </ul>
      {nextCursor !== null && "There are more. Your own end too, and colleagues' stay until a reset names them."}
    </div>
  );
}

/** Says what a change will do, asks why, and makes it. It stays open, with what was typed, if the change fails. */
export function ChangeDialog(props: {
  change: Proposal;
  onDone(receipt: Receipt): void;
  onClose(): void;
}): JSX.Element {
  const fleet = useFleet();
  const dialog = useRef<HTMLDialogElement>(null);
  const [openedAt] = useState(() => fleet.api.now());
  const [change, setChange] = useState(props.change);
  const [preview, setPreview] = useState<Draft>();
  const [sending, setSending] = useState(false);
  const [error, setError] = useState<ApiError>();
  const { verb, link, target, lasts, form, hold, steps = [] } = change;
  const subjectHolds = useSubjectHolds(change);
  const afterExpiry = preview?.endsAt && afterExpiryText(change.breakerHold ?? null, preview.endsAt);
  const formElement = (): HTMLFormElement => dialog.current?.firstElementChild as HTMLFormElement;

  function updatePreview(): void {
    try {
      setPreview(readDraft(change, new FormData(formElement()), openedAt, fleet.api.now()));
    } catch {
      // Text that is half typed has no preview. Its mistake is reported if it is sent.
      setPreview(undefined);
    }
  }
  useLayoutEffect(() => {
    dialog.current?.showModal();
    formElement().querySelector<HTMLElement>('input:not([type=radio])')?.focus();
  }, []);
  useLayoutEffect(updatePreview, [fleet.replicas, change]);

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    if (sending) return;
    const element = formElement();
    const input = new FormData(element);
    setSending(true);
    try {
      const draft = readDraft(change, input, openedAt, fleet.api.now());
      if (form && draft.edits.length === 0) throw invalid(form.whenBlank);
      const ticked = steps.filter(({ label }) => input.has(label)).map((step) => step.change);
      const named = subjectHolds && { body: { expectedSubjectHolds: expectedSubjectHolds(subjectHolds.items) } };
      props.onDone(await apply(fleet, { ...change, ...named }, draft, readReason(input), ticked));
      dialog.current?.close();
    } catch (failure) {
      const { code, field = '' } = failure as ApiError;
      // The operator is shown the new hold, and may then send the change again.
      if (code === 'CONFLICT' && hold !== undefined) await withPresentHold(fleet, change).then(setChange, () => {});
      if (code === 'CONFLICT' && change.afterConflict) {
        await fleet.api
          .get<Usage>(pathTo(target, '/usage'))
          .then(change.afterConflict)
          .then(setChange, () => {});
      }
      setError(failure as ApiError);
      (element.elements.namedItem(field) as HTMLElement | null)?.focus();
    }
    setSending(false);
  }

  // Closing would not stop a change that is on its way, and would hide how it ended.
  const holdOpen = (event: Event): void => void (sending && event.preventDefault());
  return (
    <dialog
      ref={dialog}
      aria-labelledby="change"
      aria-describedby="consequence"
      onCancel={holdOpen}
      onClose={props.onClose}
    >
      <form class="form" autocomplete="off" onInput={updatePreview} onSubmit={submit}>
        <h2 id="change">
          {verb} {link} <TargetName {...target} />
        </h2>
        {props.change.scopes && <Scopes scopes={props.change.scopes} onChoose={setChange} />}
        <p id="consequence" class="muted">
          {change.consequence}
        </p>
        {hold && (
          <p class="aside warn">
            {hold.allSubjects ? 'This subject will no longer follow the hold on its breaker.' : 'This ends a hold.'}{' '}
            {holdText(hold, fleet.api.now())}
            {hold.reason && ': '}
            <Reason text={hold.reason} />
          </p>
        )}
        {subjectHolds && <SubjectHolds {...subjectHolds} />}
        {change.ends && <p class="aside warn">{change.ends}</p>}
        {form && <FormFields form={form} edits={preview?.edits ?? []} />}
        <Steps steps={steps} />
        <label>
          Reason
          <input name="reason" maxLength={1000} placeholder="Kept in the audit log" />
        </label>
        {lasts && <LastingInput lasts={lasts} openedAt={openedAt} endsAt={preview?.endsAt} />}
        {afterExpiry && <p class="aside note">{afterExpiry}</p>}
        {error && <ChangeFailure error={error} />}
        <footer>
          <button type="button" disabled={sending} onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class={change.danger ? 'danger' : 'primary'} aria-disabled={sending}>
            {sending ? 'Sending…' : verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
