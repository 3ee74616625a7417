import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';
import { redisUrl } from './redis.js';

interface Link {
  client: Socket;
  server: Socket;
  subscriber: boolean;
  /** Set once bytes have been swallowed, after which the stream no longer makes sense to either end. */
  damaged: boolean;
  onReply?: () => void;
}

const SUBSCRIBE = /\r\n[ps]?subscribe\r\n/i;

/** A loopback proxy in front of one Redis, with a switch for each network fault. Closed when the test ends. */
export async function startProxy(target = redisUrl()) {
  const url = new URL(target);
  const targetPort = Number(url.port);
  const links = new Set<Link>();
  let swallowing: 'nothing' | 'subscribers' | 'everything' = 'nothing';
  let delayMs = 0;
  let suffix: Buffer | undefined;
  let closed = 0;
  let cut: { after: string; done: () => void } | undefined;

  function drop(link: Link) {
    links.delete(link);
    link.client.destroy();
    link.server.destroy();
  }

  function swallows(link: Link) {
    link.damaged ||= swallowing === 'everything' || (swallowing === 'subscribers' && link.subscriber);
    return link.damaged;
  }

  /** Writes in arrival order, even when the delay changes in between. */
  function writer(socket: Socket) {
    let queue: Promise<unknown> = Promise.resolve();
    return (chunk: Buffer) => {
      const due = delayMs > 0 && new Promise((resolve) => setTimeout(resolve, delayMs).unref());
      queue = Promise.all([queue, due]).then(() => socket.write(chunk));
    };
  }

  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ port: targetPort, host: '127.0.0.1', noDelay: true });
    const link: Link = { client, server, subscriber: false, damaged: false };
    const [toServer, toClient] = [writer(server), writer(client)];
    links.add(link);
    for (const socket of [client, server]) socket.on('error', () => {}).on('close', () => drop(link));
    client.on('close', () => closed++);

    client.on('data', (chunk) => {
      const text = chunk.toString();
      link.subscriber ||= SUBSCRIBE.test(text);
      if (swallows(link)) return;
      if (cut && !link.subscriber && text.toLowerCase().includes(cut.after)) {
        link.onReply = cut.done;
        cut = undefined;
      }
      toServer(chunk);
    });
    server.on('data', (chunk) => {
      if (link.onReply) {
        drop(link);
        link.onReply();
      } else if (!swallows(link)) toClient(suffix ? Buffer.concat([chunk, suffix]) : chunk);
    });
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const { port } = listener.address() as AddressInfo;
  url.port = String(port);

  const dropWhere = (chosen: (link: Link) => boolean) => [...links].filter(chosen).forEach(drop);
  function close() {
    listener.close();
    dropWhere(() => true);
  }
  onTestFinished(close);

  return {
    url: url.href,
    port,
    /**
     * Lets the next request (the next one containing `after`, in any case) reach Redis, then cuts its connection
     * in place of the reply. Subscribers are left alone. Resolves once it has cut.
     */
    cutBeforeReply: (after = '') =>
      new Promise<void>((done) => {
        cut = { after: after.toLowerCase(), done };
      }),
    /** Connections stay open and new ones are accepted, but no byte passes. */
    blackHole() {
      swallowing = 'everything';
    },
    /** The same, only for connections that subscribe. */
    dropSubscriberTraffic() {
      swallowing = 'subscribers';
    },
    /** Holds every chunk for `ms`, in each direction. */
    delay(ms: number) {
      delayMs = ms;
    },
    /** Follows all that Redis sends with `bytes`. */
    garble(bytes: Buffer) {
      suffix = bytes;
    },
    /** Ends every fault. Connections that lost bytes are closed, unless `keepDead` leaves them silent for ever. */
    restore({ keepDead = false } = {}) {
      swallowing = 'nothing';
      delayMs = 0;
      cut = undefined;
      suffix = undefined;
      if (!keepDead) dropWhere((link) => link.damaged);
    },
    closedConnections: () => closed,
    dropConnections: () => dropWhere(() => true),
    dropSubscriberConnections: () => dropWhere((link) => link.subscriber),
    close,
  };
}
