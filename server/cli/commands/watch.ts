// The command that prints the fleet's events as they happen.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { EventSourceParserStream } from 'eventsource-parser/stream';
import type { AdminEvent } from '../../admin/schemas.js';
import { effectsOf } from '../../describe/audit.js';
import { causeText, circuitBadge } from '../../describe/breaker.js';
import { call, Failure, send } from '../api.js';
import { type Flags, reading } from '../input.js';
import { print, say } from '../output.js';
import { badge, titled } from '../policy.js';
import { joined, Line, type Part, quoted, styled, timestamp } from '../terminal.js';
import { deedLine } from './fleet.js';

const RECONNECT_MS = 500;
const CHECK_EVERY_MS = 1500;
const CHECK_TIMEOUT_MS = 3000;

const NOTICES = {
  config: 'a patch changed',
  fleet: 'replicas came, went or declared more',
  ready: 'watching',
};

function happening(event: AdminEvent): Part {
  if (event.type === 'stateChange') {
    const { from, to, cause } = event;
    return Line.of(
      `${titled(event)}: ${circuitBadge(from).label} -> `,
      badge(circuitBadge(to)),
      `. ${causeText({ cause })}`,
    );
  }
  if (event.type === 'degraded') return `Redis is down (${event.reason}): the server sees no events until it is back`;
  if (event.type !== 'audit') return NOTICES[event.type];
  const { record } = event;
  const effects = effectsOf(record, timestamp).join('; ');
  return joined(
    [record.actor, deedLine(record), record.reason && quoted(record.reason), effects && `(${effects})`],
    ' ',
  );
}

function eventLine(event: AdminEvent): Line {
  return Line.of(styled('dim', timestamp(event.now)), '  ', happening(event));
}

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

/** A frozen server keeps the stream open, so silence alone would look like a quiet fleet. */
async function checkServer(): Promise<never> {
  for (let wasSilent = false; ; ) {
    await sleep(CHECK_EVERY_MS, undefined, { ref: false });
    const isSilent = await call('GET', '/healthz', { timeoutMs: CHECK_TIMEOUT_MS }).then(
      () => false,
      (error) => error.code === 'UNREACHABLE',
    );
    if (isSilent !== wasSilent) say(isSilent ? 'warning: the server does not answer.' : 'The server answers again.');
    wasSilent = isSilent;
  }
}

export function addWatch(program: Command): void {
  reading(program, 'watch', 'follow transitions and changes, until Ctrl-C').action(async (flags: Flags) => {
    void checkServer();
    for (let stream = await connect(); ; stream = await reconnect()) {
      const why = await follow(stream, flags).then(
        () => 'closed by the server',
        (error: Error) => error.message,
      );
      say(`warning: lost the connection (${why}). Events are missed until it is back.`);
    }
  });
}
