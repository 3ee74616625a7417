const watchers = new WeakMap<EventTarget, Set<() => void>>();

function notify(this: AbortSignal): void {
  for (const callback of watchers.get(this) ?? []) callback();
  watchers.delete(this);
}

function nothing(): void {}

/**
 * Calls back when a signal that has not yet aborted does, until the returned function is called. All watchers of a
 * signal share one listener: Node warns of a leak at the eleventh, and a shutdown signal has thousands of calls on it.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal === undefined) return nothing;
  const callbacks = watchers.get(signal) ?? new Set();
  if (callbacks.size === 0) {
    watchers.set(signal, callbacks);
    signal.addEventListener('abort', notify, { once: true });
  }
  callbacks.add(callback);
  return () => {
    if (callbacks.delete(callback) && callbacks.size === 0) signal.removeEventListener('abort', notify);
  };
}
