// Names, reasons, times and statuses. Users' text stays text, and is clipped when it is long.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { ending, type Signed, shorten, span } from '../../../describe/format.js';
import type { Status, Target } from '../../../describe/status.js';
import { useFleet } from '../data/hooks.js';
import { linkTo } from '../data/route.js';
import { clockTime } from '../time.js';

const MAX_LABEL = 30;
const MAX_LINKED_SUBJECT = 64;
const MAX_REASON_LINES = 3;
const MAX_REASON = 140;

export function Label({ text, most = MAX_LABEL }: { text: string; most?: number }): JSX.Element {
  const short = shorten(text, most);
  return <bdi title={short === text ? undefined : text}>{short}</bdi>;
}

export function TargetName({
  name,
  subject,
  member,
  allSubjects,
  most = Infinity,
}: Target & { most?: number }): JSX.Element {
  return (
    <>
      <bdi>{name}</bdi>
      {allSubjects && ' (all subjects)'}
      {subject && ' / '}
      {subject && <Label text={subject} most={most} />}
      {member && ' / member '}
      {member && <Label text={member} most={most} />}
    </>
  );
}

export function TargetLink(target: Target): JSX.Element {
  return (
    <a class="name" href={linkTo(target)}>
      <TargetName {...target} most={MAX_LINKED_SUBJECT} />
    </a>
  );
}

/** For a list on the policy's own page, where the policy's name would only be repeated. */
export function SubjectLink(target: Target & { subject: string }): JSX.Element {
  return (
    <a class="name" href={linkTo(target)}>
      <Label text={target.subject} most={MAX_LINKED_SUBJECT} />
    </a>
  );
}

export function Reason({ text }: { text: string | null | undefined }): JSX.Element | null {
  const [whole, setWhole] = useState(false);
  if (!text) return null;
  const start = [...text.split('\n', MAX_REASON_LINES).join('\n')].slice(0, MAX_REASON).join('');
  const long = start !== text;
  return (
    <>
      <q>
        <bdi>{long && !whole ? `${start}…` : text}</bdi>
      </q>
      {long && (
        <button type="button" class="link" aria-expanded={whole} onClick={() => setWhole(!whole)}>
          {whole ? 'Less' : 'More'}
        </button>
      )}
    </>
  );
}

export function Ago({ at }: { at: number }): JSX.Element {
  const date = new Date(at);
  return (
    <time dateTime={date.toISOString()} title={date.toString()}>
      {span(useFleet().api.now() - at)} ago
    </time>
  );
}

/** A clock time, to compare with other logs, and how long ago it was. */
export function When({ at }: { at: number }): JSX.Element {
  return (
    <span class="when">
      {clockTime(at)} <Ago at={at} />
    </span>
  );
}

/** Who set something, when and why, and how long it has left. */
export function Provenance({ by, at, reason, expiresAt }: Signed): JSX.Element {
  const now = useFleet().api.now();
  return (
    <>
      <p>
        <bdi>{by ?? 'An operator'}</bdi>
        {reason && ': '}
        <Reason text={reason} />
      </p>
      <p class="muted">
        Set <Ago at={at} />, {ending(expiresAt, now)}
      </p>
    </>
  );
}

/** What a status says beyond its label. */
export function Why({ why, next, also, reason }: Status): JSX.Element {
  return (
    <>
      {why && (
        <p>
          {why}
          {reason && ': '}
          <Reason text={reason} />
        </p>
      )}
      {next && <p class="muted">{next}</p>}
      {also && <p>{also}</p>}
    </>
  );
}
