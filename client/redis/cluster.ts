import calculateSlot from 'cluster-key-slot';
import type { Cluster, Redis } from 'ioredis';
import type { Topology } from './topology.js';

/** Stands for every node while the slot map is unknown. */
const WHOLE_CLUSTER = 'cluster';
const REFRESH_INTERVAL_MS = 500;

/** A Cluster. ioredis follows `MOVED` and `ASK`, neither of which has run anything. */
export class ClusterTopology implements Topology {
  readonly database = 0;
  #refreshedAt = -Infinity;

  constructor(readonly client: Cluster) {}

  slotOf(key: string): number {
    return calculateSlot(key);
  }

  addressOf(slot: number): string {
    return this.client.status === 'ready' ? (this.client.slots[slot]?.[0] ?? WHOLE_CLUSTER) : WHOLE_CLUSTER;
  }

  tagAt(address: string): number | undefined {
    // Without a slot map, no node can be said to have lost its slots.
    if (this.client.status !== 'ready') return 0;
    if (!this.client.slots.some((nodes) => nodes[0] === address)) return undefined;
    let tag = 0;
    while (this.addressOf(calculateSlot(String(tag))) !== address) tag++;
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
        node.stream?.destroy();
      }
    }
  }

  /** An idle node's connection may be closed at any time, so a node is only down once a call to it fails. */
  onClose(): void {}
}
