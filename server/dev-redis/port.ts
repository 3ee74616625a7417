// Finds a free port on loopback.
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';

/** `preferred` if nothing listens on it on loopback, or else a port that the system picks. */
export async function freePort(preferred = 0): Promise<number> {
  const probe = createServer((socket) => socket.destroy());
  try {
    await once(probe.listen(preferred, '127.0.0.1'), 'listening');
  } catch (error) {
    if (preferred === 0) throw error;
    return freePort();
  }
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}
