// A breaker that obeys a `Retry-After` pauses all calls, and an adaptive cap must learn what its overload cost. Either
// policy may be inside the other, so they meet on the one thing that both see: the call's response or error.

type Listener = (pauseMs: number) => void;

/** What the first of the two left for the second. */
const notes = new WeakMap<object, number | Listener>();

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null;

/** Says that a breaker pauses all calls because of `failure`. */
export function reportPause(failure: unknown, pauseMs: number): void {
  if (!isObject(failure)) return;
  const note = notes.get(failure);
  if (typeof note === 'function') note(pauseMs);
  notes.set(failure, pauseMs);
}

/** Calls `listener` if a breaker has paused calls because of `failure`, or once it does. */
export function onPause(failure: unknown, listener: Listener): void {
  if (!isObject(failure)) return;
  const note = notes.get(failure);
  if (typeof note === 'number') listener(note);
  else notes.set(failure, listener);
}
