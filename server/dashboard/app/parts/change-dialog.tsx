import type { JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { ApiError, withQuery } from '../data/api.js';
import type { Fleet } from '../data/fleet.js';
import { useFleet } from '../data/hooks.js';
import { pathOf } from '../data/route.js';
import type { Change } from '../model/changes.js';
import { type Field, nameOf, readFields } from '../model/fields.js';
import { period } from '../model/format.js';
import type { Receipt } from '../model/uptake.js';
import { TargetName } from './basics.js';

const CHOICES_MS = [1, 5, 15, 60, 4 * 60, 24 * 60, 7 * 24 * 60].map((minutes) => minutes * 60_000);
const MAY_HAVE_RUN = ['UNREACHABLE', 'OUTCOME_UNKNOWN', 'INTERNAL'];

const invalid = (message: string, field?: string): ApiError => new ApiError({ code: 'INVALID_CONFIG', message, field });

async function apply(fleet: Fleet, change: Change, input: FormData): Promise<Receipt> {
  const { target, form, method, route } = change;
  const values = form && readFields(form.key, form.fields, input);
  if (form && !values) throw invalid(form.whenBlank);
  const reason = String(input.get('reason')).trim();
  if (reason === '') throw invalid('Give a reason, for whoever looks next.', 'reason');
  const forMs = Number(input.get('forMs')) || undefined;

  const path = withQuery(pathOf(target, route), { subject: target.subject, member: target.member });
  const body = { ...change.body, ...(form && { [form.key]: values }), reason, forMs };
  const { now } = await fleet.api
    .send<{ now: number }>(method, path, body)
    .finally(() => fleet.changed(target.kind, target.name));

  const declarations = fleet.catalogs[target.kind].find(target.name)?.info.declarations ?? [];
  const labels = new Set(declarations.flatMap(({ replicas }) => replicas));
  return { change, at: now, forMs, replicas: fleet.replicas?.items.filter(({ label }) => labels.has(label)) ?? [] };
}

function FieldInput({ field, name }: { field: Field; name: string }): JSX.Element {
  const { initial, hint } = field;
  return (
    <label class="field" for={name}>
      <bdi>{nameOf(field)}</bdi>
      {typeof initial === 'boolean' ? (
        <input id={name} name={name} type="checkbox" defaultChecked={initial} />
      ) : (
        <input
          id={name}
          name={name}
          inputMode="decimal"
          defaultValue={String(initial ?? '')}
          placeholder={String(hint ?? '')}
        />
      )}
    </label>
  );
}

/** Says what a change will do, asks why, and makes it. It stays open, with what was typed, if the change fails. */
export function ChangeDialog(props: { change: Change; onDone(receipt: Receipt): void; onClose(): void }): JSX.Element {
  const { change } = props;
  const { verb, link, target, lasts, form } = change;
  const fleet = useFleet();
  const dialog = useRef<HTMLDialogElement>(null);
  const [sending, setSending] = useState(false);
  const [forMs, setForMs] = useState(String(lasts?.defaultMs ?? ''));
  const [error, setError] = useState<ApiError>();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    if (sending) return;
    const element = event.currentTarget as HTMLFormElement;
    setSending(true);
    try {
      props.onDone(await apply(fleet, change, new FormData(element)));
      dialog.current?.close();
    } catch (failure) {
      setError(failure as ApiError);
      (element.elements.namedItem((failure as ApiError).field ?? '') as HTMLElement | null)?.focus();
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
      <form class="form" autocomplete="off" onSubmit={submit}>
        <h2 id="change">
          {verb} {link} <TargetName {...target} />
        </h2>
        <p id="consequence" class="muted">
          {change.consequence}
        </p>
        {form && (
          <div class="fields">
            {form.fields.map((field) => (
              <FieldInput key={nameOf(field)} field={field} name={`${form.key}.${nameOf(field)}`} />
            ))}
          </div>
        )}
        <label>
          Reason
          <input name="reason" maxLength={1000} placeholder="Kept in the audit log" />
        </label>
        {lasts && (
          <label>
            How long
            <select name="forMs" value={forMs} onInput={(event) => setForMs(event.currentTarget.value)}>
              <option value="">{lasts.forever}</option>
              {CHOICES_MS.map((ms) => (
                <option key={ms} value={ms}>
                  For {period(ms)}
                </option>
              ))}
            </select>
          </label>
        )}
        {error && (
          <p role="alert" class="problem">
            <strong>
              {MAY_HAVE_RUN.includes(error.code) ? 'It may or may not have been applied.' : 'Nothing was changed.'}
            </strong>{' '}
            {error.message}
          </p>
        )}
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
