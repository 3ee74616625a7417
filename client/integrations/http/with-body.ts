/** What the `Response` constructor accepts. `fetch` gives whatever the server sent, such as a phrase in Russian. */
const VALID_STATUS_TEXT = /^[\t\x20-\x7e\x80-\xff]*$/;

/** A response like the given one, with another body and with headers that can be changed. */
export function withBody({ status, statusText, headers }: Response, body: ReadableStream | null): Response {
  return new Response(body, { status, headers, statusText: VALID_STATUS_TEXT.test(statusText) ? statusText : '' });
}
