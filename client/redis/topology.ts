import type { Cluster, Redis } from 'ioredis';

/** What differs between one primary, found directly or through Sentinel, and a Cluster of them. */
export interface Topology {
  readonly client: Redis | Cluster;
  readonly database: number;
  /** Calls may share a script call only if their slots are equal. */
  slotOf(key: string): number;
  /** Names the node that now serves a slot. Health is judged for each address. */
  addressOf(slot: number): string;
  /** A hash tag served at `address`, or `undefined` if that node serves nothing any more. */
  tagAt(address: string): number | undefined;
  /** The connections to the primaries. */
  primaries(): Redis[];
  /** Runs `send`, joining what it writes into one write a node. */
  together(send: () => void): void;
  /** Asks again which node serves what. */
  refresh(): void;
  /** Drops a connection that leads nowhere useful, so that a new one is opened. */
  reconnect(address: string): void;
  /** Calls `listener` with the address of a node whose connection closed. */
  onClose(listener: (address: string) => void): void;
}
