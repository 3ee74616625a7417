// Asks a Cluster which master serves which slots. Each read goes to the next node, so a dead node delays only one read.
import { once } from 'node:events';
import { clearTimeout, setTimeout } from '../core/timers.js';
import { SLOTS } from './batch.js';
import type { ClusterConnector } from './connect.js';
import type { Connection } from './connection.js';
import { errorText } from './errors.js';
import { type Address, addressText } from './url.js';

/** How long a node that is asked on a connection of its own has to answer. */
const PATIENCE_MS = 10_000;

type Endpoint = [host: string | null, port: number];
type SlotsReply = [first: number, last: number, master: Endpoint, ...replicas: Endpoint[]][];

export interface SlotRange {
  first: number;
  last: number;
  master: Address;
}

export class SlotMapReader {
  #turn = Math.floor(Math.random() * SLOTS);
  /** The replicas in the last map. Unlike the seeds, one of them is sure to be a master after a failover. */
  #replicas: Address[] = [];
  /** The connections opened only to ask, by address. */
  readonly #asking = new Map<string, Connection | undefined>();
  #closed = false;

  constructor(private readonly connector: ClusterConnector) {}

  /**
   * Asks one of the `connected` nodes. If there are none, it asks a seed or a replica on a new connection, and gives
   * `undefined` if an earlier read is still waiting for that node.
   */
  async read(connected: readonly Connection[]): Promise<SlotRange[] | undefined> {
    const turn = this.#turn++;
    if (connected.length > 0) return this.#ask(connected[turn % connected.length] as Connection);
    const candidates = [...this.connector.seeds, ...this.#replicas];
    const address = candidates[turn % candidates.length] as Address;
    const key = addressText(address);
    if (this.#asking.has(key)) return undefined;
    this.#asking.set(key, undefined);
    try {
      return await this.#connectAndAsk(key, await this.connector.resolve(address));
    } finally {
      this.#asking.get(key)?.close();
      this.#asking.delete(key);
    }
  }

  /** A node that announces no host is reached at the host of the node that named it. */
  locate(host: string | null, port: number, { client }: Connection): Address {
    return this.connector.translate({ host: host && host !== '?' ? host : (client.options.host as string), port });
  }

  close(): void {
    this.#closed = true;
    for (const connection of this.#asking.values()) connection?.close();
  }

  async #connectAndAsk(key: string, address: Address): Promise<SlotRange[] | undefined> {
    if (this.#closed) return undefined;
    const connection = this.connector.connect(address, { enableReadyCheck: false });
    this.#asking.set(key, connection);
    const timer = setTimeout(() => connection.hangUp(), PATIENCE_MS).unref();
    try {
      connection.open();
      await Promise.race(['ready', 'close', 'end'].map((event) => once(connection, event)));
      if (!connection.isReady) throw new Error(connection.problem);
      return await this.#ask(connection);
    } finally {
      clearTimeout(timer);
    }
  }

  async #ask(connection: Connection): Promise<SlotRange[]> {
    const reply = (await connection.client.call('cluster', 'slots').catch((error: Error) => {
      throw new Error(errorText(error));
    })) as SlotsReply;
    // A node that has been taken out of the Cluster knows of no slot.
    if (reply.length === 0) throw new Error('the Cluster has no slots assigned');
    const locate = ([host, port]: Endpoint): Address => this.locate(host, port, connection);
    const replicas = reply.flatMap(([, , , ...endpoints]) => endpoints.map(locate));
    this.#replicas = [...new Map(replicas.map((address) => [addressText(address), address])).values()];
    return reply.map(([first, last, master]) => ({ first, last, master: locate(master) }));
  }
}
