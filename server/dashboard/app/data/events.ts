import { EventSourceParserStream } from 'eventsource-parser/stream';
import type { AdminEvent } from '../../../admin/schemas.js';
import type { Api } from './api.js';

const RECONNECT_MS = 2000;

/** Follows the server's events until the signal aborts. It uses fetch, since EventSource cannot send a token. */
export async function followEvents(api: Api, onEvent: (event: AdminEvent) => void, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      const { body } = await api.open('events', { signal });
      await body
        ?.pipeThrough(new TextDecoderStream())
        .pipeThrough(new EventSourceParserStream())
        .pipeTo(new WritableStream({ write: ({ data }) => onEvent(JSON.parse(data)) }));
    } catch {
      // Events only hasten the polls, and it is the polls that report a failure.
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}
