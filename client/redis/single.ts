import type { Redis } from 'ioredis';
import { hangUp } from './hang-up.js';
import { watchSentinels } from './sentinels.js';
import type { Topology } from './topology.js';

const ADDRESS = 'primary';

/** One primary. Under Sentinel, ioredis finds the current one on each connect. */
export class SingleTopology implements Topology {
  readonly database: number;

  constructor(readonly client: Redis) {
    this.database = Number(client.options.db ?? 0);
    // ioredis would carry on in database 0, among someone else's keys.
    client.on('error', ({ command }: { command?: { name: string } } & Error) => {
      if (command?.name === 'select') this.reconnect();
    });
    watchSentinels(client, () => this.reconnect());
  }

  slotOf(): number {
    return 0;
  }

  addressOf(): string {
    return ADDRESS;
  }

  tagAt(): number {
    return 0;
  }

  primaries(): Redis[] {
    return [this.client];
  }

  together(send: () => void): void {
    send();
  }

  refresh(): void {}

  reconnect(): void {
    hangUp(this.client);
  }

  onClose(listener: (address: string) => void): void {
    this.client.on('close', () => listener(ADDRESS));
  }
}
