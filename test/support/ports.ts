import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

// Below the ephemeral range, even with a cluster bus 10,000 higher, so no outgoing connection can take one.
const FIRST_PORT = 14_000;
const PORT_COUNT = 4000;

async function listen(port: number) {
  const server = createServer((socket) => socket.destroy()).unref();
  return once(server.listen(port, '127.0.0.1'), 'listening').then(
    () => server,
    () => undefined,
  );
}

/**
 * A free loopback port that no other test is given until `release()`, even while nothing listens on it.
 * The claim is a listener on a sibling port, which every process sees and which dies with its owner.
 */
export async function reservePort() {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = FIRST_PORT + randomInt(PORT_COUNT);
    const claim = await listen(port - PORT_COUNT);
    const probe = claim && (await listen(port));
    if (claim && probe) {
      await once(probe.close(), 'close');
      return { port, release: () => void claim.close() };
    }
    claim?.close();
  }
  throw new Error('No free port on loopback');
}
