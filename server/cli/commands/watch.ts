import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import { Failure, send } from '../api.js';
import { type Flags, reading } from '../input.js';
import { print, say } from '../output.js';
import { eventLine } from '../views/fleet.js';

const RECONNECT_MS = 500;

const connect = (): Promise<Response> => send('GET', '/v1/events', { endless: true });

async function follow({ body }: Response, { json }: Flags): Promise<void> {
  const events = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  for await (const { data } of events ?? []) print([json ? data : eventLine(JSON.parse(data))]);
}

/** Outlasts a restart of the server, though not the loss of the token. */
async function reconnect(): Promise<Response> {
  for (;;) {
    await sleep(RECONNECT_MS);
    try {
      return await connect();
    } catch (error) {
      if (!(error instanceof Failure) || error.code === 'UNAUTHORIZED') throw error;
    }
  }
}

export function addWatch(program: Command): void {
  reading(program, 'watch', 'follow transitions and changes, until Ctrl-C').action(async (flags: Flags) => {
    for (let stream = await connect(); ; stream = await reconnect()) {
      const why = await follow(stream, flags).then(
        () => 'closed by the server',
        (error: Error) => error.message,
      );
      say(`warning: lost the connection (${why}). Events are missed until it is back.`);
    }
  });
}
