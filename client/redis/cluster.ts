import calculateSlot from 'cluster-key-slot';
import type { Cluster, Redis } from 'ioredis';
import { hangUp } from './hang-up.js';
import type { Topology } from './topology.js';

/** Stands for every node while the slot map is unknown. */
const WHOLE_CLUSTER = 'cluster';
/** Stands for the slots that the map gives to no node. */
const NO_NODE = 'unassigned slots';
const SLOTS = 16_384;
const REFRESH_INTERVAL_MS = 500;

/** A Cluster. ioredis follows `MOVED` and `ASK`, neither of which has run anything. */
export class ClusterTopology implements Topology {
  readonly database = 0;
  #refreshedAt = -Infinity;
  /** The last tag found for each address. Finding one for a node with few slots takes thousands of tries. */
  readonly #tags = new Map<string, number>();

  constructor(readonly client: Cluster) {}

  slotOf(key: string): number {
    return calculateSlot(key);
  }

  addressOf(slot: number): string {
    return this.client.status === 'ready' ? (this.client.slots[slot]?.[0] ?? NO_NODE) : WHOLE_CLUSTER;
  }

  tagAt(address: string): number | undefined {
    // Without a slot map, no node can be said to have lost its slots.
    if (this.client.status !== 'ready') return 0;
    let slot = 0;
    while (this.addressOf(slot) !== address) if (++slot === SLOTS) return undefined;
    let tag = this.#tags.get(address) ?? 0;
    while (this.addressOf(calculateSlot(String(tag))) !== address) tag++;
    this.#tags.set(address, tag);
    return tag;
  }

  primaries(): Redis[] {
    return this.client.status === 'ready' ? this.client.nodes('master') : [];
  }

  together(send: () => void): void {
    const streams = this.primaries().map((node) => node.stream);
    for (const stream of streams) stream?.cork();
    send();
    for (const stream of streams) stream?.uncork();
  }

  refresh(): void {
    if (this.client.status !== 'ready' || performance.now() - this.#refreshedAt < REFRESH_INTERVAL_MS) return;
    this.#refreshedAt = performance.now();
    this.client.refreshSlotsCache();
  }

  reconnect(address: string): void {
    for (const node of this.client.nodes('all')) {
      if (this.client.status !== 'ready' || `${node.options.host}:${node.options.port}` === address) {
        hangUp(node);
      }
    }
  }

  /** An idle node's connection may be closed at any time, so a node is only down once a call to it fails. */
  onClose(): void {}
}
