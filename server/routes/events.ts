// `/v1/events`: one subscription to the fleet's events, sent to every reader as server-sent events.
import type { ServerResponse } from 'node:http';
import { Type } from '@sinclair/typebox';
import { SwitchgearError } from '../../client/core/errors.js';
import type { Switchgear } from '../../client/gear.js';
import { adminContextOf } from '../admin/context.js';
import { currentHealth, watch } from '../admin/events.js';
import { type AdminEvent, NoFields } from '../admin/schemas.js';
import { answers, type Routes } from './openapi.js';

/** Together these bound what readers can make the server hold. */
const MAX_READERS = 256;
const MAX_UNREAD_BYTES = 256 * 1024;
/** Under the idle timeout of common proxies. */
const KEEP_ALIVE_MS = 15_000;

const Stream = Type.Object({}, { content: { 'text/event-stream': { schema: Type.String() } } });

/** JSON holds no line break, so users' text cannot end an event or start another. */
const frame = (event: AdminEvent): string => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;

export function eventRoutes(app: Routes, gear: Switchgear): void {
  const context = adminContextOf(gear);
  const readers = new Set<ServerResponse>();
  let closing = false;

  function broadcast(text: string): void {
    for (const reader of readers) {
      if (reader.writableLength > MAX_UNREAD_BYTES) reader.destroy();
      else reader.write(text);
    }
  }
  const unwatch = watch(context, (event) => broadcast(frame(event)));
  const keepAlive = setInterval(() => broadcast(':\n\n'), KEEP_ALIVE_MS).unref();

  app.addHook('preClose', async () => {
    closing = true;
    unwatch();
    clearInterval(keepAlive);
    for (const reader of readers) reader.end();
  });

  app.get(
    '/v1/events',
    {
      exposeHeadRoute: false,
      schema: { ...answers('events', 'Transitions and changes, as server-sent events', Stream), querystring: NoFields },
    },
    (_request, reply) => {
      if (closing || readers.size >= MAX_READERS) {
        throw new SwitchgearError('OVERLOADED', `The server is stopping, or already has ${MAX_READERS} event readers`);
      }
      const { raw: reader } = reply.hijack();
      reader.writeHead(200, {
        'content-type': 'text/event-stream; charset=utf-8',
        'cache-control': 'no-store, no-transform',
        'x-accel-buffering': 'no',
        connection: 'close',
      });
      reader.write(frame(currentHealth(context)));
      readers.add(reader);
      reader.once('close', () => readers.delete(reader));
    },
  );
}
