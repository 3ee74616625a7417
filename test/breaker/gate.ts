import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

/** A loopback relay to the shared Redis that can hold back replies while messages pass. */
export async function startGate() {
  const sockets = [];
  let held: { client; chunk }[] | undefined;
  const relay = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: '127.0.0.1', port: Number(new URL(redisUrl()).port), noDelay: true });
    let subscriber = false;
    for (const socket of [client, server]) sockets.push(socket.on('error', () => {}));
    client.on('data', (chunk) => {
      subscriber ||= /\r\nsubscribe\r\n/i.test(chunk.toString());
      server.write(chunk);
    });
    server.on('data', (chunk) => {
      if (!held || subscriber) return client.write(chunk);
      held.push({ client, chunk });
      // A server that has yet to see the script has run nothing, and the client must hear so.
      if (chunk.includes('NOSCRIPT')) pass();
    });
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    relay.close();
    for (const socket of sockets) socket.destroy();
  });

  function pass() {
    for (const { client, chunk } of held?.splice(0) ?? []) client.write(chunk);
  }
  return {
    url: `redis://127.0.0.1:${relay.address().port}`,
    hold() {
      held = [];
    },
    /** Resolves once Redis has answered a breaker's call, and the answer is being held. */
    caught: () => until(() => held?.some(({ chunk }) => chunk.includes('"generation"')), "a breaker's reply"),
    /** Delivers what is held, and goes on holding. */
    pass,
    open() {
      pass();
      held = undefined;
    },
  };
}
