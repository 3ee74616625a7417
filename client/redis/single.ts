// Sends every batch to one primary. Under Sentinel, the current one is found each time the connection is opened.
import calculateSlot from 'cluster-key-slot';
import type { Batch } from './batch.js';
import type { SingleConnector } from './connect.js';
import type { Connection } from './connection.js';
import { type NodeContext, type NodeOwner, RedisNode } from './node.js';
import { watchSentinels } from './sentinel.js';

export class SingleTopology implements NodeOwner {
  readonly #node: RedisNode;
  /** The endpoint is a proxy in front of several shards, and takes the keys of only one slot in a script call. */
  #enforcesSlots = false;

  constructor(
    private readonly connector: SingleConnector,
    context: NodeContext,
  ) {
    const connection = connector.connect();
    watchSentinels(connection);
    // Each new connection may lead to another machine.
    connection.on('ready', () => context.subscriber.reopen());
    this.#node = new RedisNode(connection, context, this);
    // Redis starts out down, and comes up the way it does after an outage.
    this.#node.goDown('no connection yet');
  }

  get pending(): number {
    return this.#node.pending;
  }

  get isBusy(): boolean {
    return this.#node.isBusy;
  }

  slotOf(key: string): number {
    return this.#enforcesSlots ? calculateSlot(key) : 0;
  }

  isDown(): boolean {
    return this.#node.failure !== undefined;
  }

  send(batches: readonly Batch[]): void {
    const node = this.#node;
    for (const batch of batches) {
      if (node.failure) batch.reject(node.failure);
      else node.enqueue(batch);
    }
    node.flush();
  }

  connectSubscriber(): Connection | undefined {
    return this.#node.connection.isReady ? this.connector.connect({ enableReadyCheck: false }) : undefined;
  }

  close(reason: string): void {
    this.#node.close(reason);
  }

  redirect(batch: Batch, error: string): boolean {
    if (!error.includes('CROSSSLOT')) return false;
    this.#enforcesSlots = true;
    const parts = batch.split(calculateSlot);
    if (parts.length === 1) return false;
    this.send(parts);
    return true;
  }

  probeTag(): number {
    return 0;
  }

  /** Heartbeats keep the connection from being idle, so unless the process was paused, Redis has gone. */
  onIdleClose(afterPause: boolean): void {
    if (afterPause) this.#node.connection.open();
    else this.#node.goDown('the connection closed');
  }

  onUnreachable(node: RedisNode): void {
    node.goDown(node.connection.problem);
  }
}
