import { isResponse, isUndiciResponse } from '../core/responses.js';

interface Stream {
  cancel?: () => Promise<void>;
  destroy?: () => void;
}

/** Frees the connection behind a response, or an HTTP client's error, that nobody will read. */
export function discard(valueOrError: unknown): void {
  const response = valueOrError instanceof Error ? Reflect.get(valueOrError, 'response') : valueOrError;
  if (isResponse(response)) close(response.body);
  // Destroying an unread body makes it emit an error.
  else if (isUndiciResponse(response)) response.body.on('error', () => {}).destroy();
  // With `responseType: 'stream'`, axios leaves the body unread in `data`.
  else if (valueOrError instanceof Error && typeof response?.data?.pipe === 'function') close(response.data);
}

function close(body: Stream | null): void {
  // Cancelling fails only if the body has a reader or has already broken, and then it needs no freeing.
  body?.cancel?.().catch(() => {});
  body?.destroy?.();
}
