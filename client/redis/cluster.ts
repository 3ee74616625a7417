// Sends each batch to the master that serves its slot, and keeps the map of slots up to date. Switchgear follows MOVED
// and ASK itself, because a deadline must be in the time of the node that runs the call, and a failure must count
// against that node alone.
import { once } from 'node:events';
import calculateSlot from 'cluster-key-slot';
import { clearInterval, clearTimeout, delay, performance, setInterval, setTimeout } from '../core/timers.js';
import { type Batch, SLOTS } from './batch.js';
import { RedisFailure } from './call.js';
import type { ClusterConnector } from './connect.js';
import { type Connection, reconnectDelayMs } from './connection.js';
import { errorText } from './errors.js';
import { MovingSlots } from './moving-slots.js';
import { type NodeContext, type NodeOwner, RedisNode } from './node.js';
import { SlotMapReader, type SlotRange } from './slot-map.js';
import { type Address, addressText } from './url.js';

const REDIRECT = /^(MOVED|ASK) \d+ (.*):(\d+)$/;
const NOT_NOW = /^TRYAGAIN|^CLUSTERDOWN Hash slot not served/;
/** More than this many in a row means that two nodes disagree, which takes them a moment to settle. */
const MAX_REDIRECTS = 4;
const REFRESH_INTERVAL_MS = 500;
/** A client that makes no call to a master gets no redirection, and learns only from the map that it has left. */
const IDLE_REFRESH_INTERVAL_MS = 30_000;
/** How long the first calls wait for a master that is slow to connect. */
const FIRST_CONNECT_MS = 1000;
/** A node that serves no slot may be importing its first. It is kept for this long after a call was redirected to it. */
const IMPORTING_MS = 3000;

interface Master {
  readonly node: RedisNode;
  readonly address: Address;
  redirectedAt: number;
}

export class ClusterTopology implements NodeOwner {
  /** By `host:port`. */
  readonly #masters = new Map<string, Master>();
  #nodeBySlot: (RedisNode | undefined)[] = [];
  #subscribedTo: Master | undefined;
  readonly #moving: MovingSlots;

  /** The map counts as down until it is first read, and while a slot that calls need has no master. */
  readonly #map: { failure: RedisFailure | undefined } = { failure: new RedisFailure('no connection yet', false) };
  readonly #unservedSlots = new Set<number>();
  /** The first map has been read, and its masters have had time to connect. */
  #started = false;
  #closed = false;

  readonly #reader: SlotMapReader;
  /** Reads of the map are numbered, since they may overlap and end in any order. */
  #lastRead = 0;
  #appliedRead = 0;
  #readAt = -Infinity;
  #refreshTimer: NodeJS.Timeout | undefined;
  readonly #idleRefreshTimer = setInterval(() => this.#refreshSoon(), IDLE_REFRESH_INTERVAL_MS).unref();

  constructor(
    private readonly connector: ClusterConnector,
    private readonly context: NodeContext,
  ) {
    this.#reader = new SlotMapReader(connector);
    this.#moving = new MovingSlots(context.health, (batches) => this.#sendNow(batches));
    context.health.markDown(this.#map);
    context.health.on('down', () => this.#refreshSoon());
    void this.#refresh();
  }

  get pending(): number {
    let pending = this.#moving.calls;
    for (const { node } of this.#masters.values()) pending += node.pending;
    return pending;
  }

  get isBusy(): boolean {
    return this.#moving.calls > 0 || [...this.#masters.values()].some(({ node }) => node.isBusy);
  }

  slotOf(key: string): number {
    return calculateSlot(key);
  }

  isDown(key: string): boolean {
    const slot = calculateSlot(key);
    if (!this.#started || this.#unservedSlots.has(slot)) return this.#map.failure !== undefined;
    return this.#nodeBySlot[slot]?.failure !== undefined;
  }

  connectSubscriber(): Connection | undefined {
    const masters = this.#reachableMasters();
    const master = masters[Math.floor(Math.random() * masters.length)];
    this.#subscribedTo = master;
    return master && this.connector.connect(master.address, { enableReadyCheck: false });
  }

  close(reason: string): void {
    this.#closed = true;
    clearTimeout(this.#refreshTimer);
    clearInterval(this.#idleRefreshTimer);
    this.#reader.close();
    this.#moving.close(new RedisFailure(reason, false));
    for (const { node } of this.#masters.values()) node.close(reason);
  }

  // Sending

  send(batches: readonly Batch[]): void {
    for (const batch of batches) {
      if (!this.#moving.holdBehind(batch)) this.#enqueue(batch, this.#nodeBySlot[batch.slot]);
    }
    this.#flush();
  }

  #sendNow(batches: readonly Batch[]): void {
    for (const batch of batches) this.#enqueue(batch, this.#nodeBySlot[batch.slot]);
    this.#flush();
  }

  #enqueue(batch: Batch, node: RedisNode | undefined, asking = false): void {
    if (node === undefined && this.#started) this.#markUnserved(batch.slot);
    const failure = node && this.#started ? node.failure : this.#map.failure;
    batch.asking = asking;
    if (failure) batch.reject(failure);
    else node?.enqueue(batch);
  }

  #flush(): void {
    for (const { node } of this.#masters.values()) node.flush();
  }

  #markUnserved(slot: number): void {
    this.#unservedSlots.add(slot);
    this.#map.failure ??= new RedisFailure(`no master serves slot ${slot}`, false);
    this.context.health.markDown(this.#map);
  }

  // What nodes leave to their owner

  redirect(batch: Batch, error: string, from: RedisNode): boolean {
    const [, kind, host = '', port] = REDIRECT.exec(error) ?? [];
    if (kind === undefined && !NOT_NOW.test(error)) return false;
    if (kind !== 'ASK') this.#refreshSoon();
    if (batch.isProbe) {
      batch.reject(new RedisFailure(error, false));
    } else if (kind === undefined || ++batch.redirects % MAX_REDIRECTS === 0) {
      this.#moving.hold(batch);
    } else {
      const master = this.#masterAt(this.#reader.locate(host, Number(port), from.connection));
      master.redirectedAt = performance.now();
      // ASK is for this batch alone: the slot has not changed hands yet.
      if (kind === 'MOVED') this.#nodeBySlot[batch.slot] = master.node;
      this.#enqueue(batch, master.node, kind === 'ASK');
      master.node.flush();
    }
    return true;
  }

  /** It differs each time, since a slot that is moving refuses a probe. */
  probeTag(node: RedisNode): number | undefined {
    if (!this.#nodeBySlot.includes(node)) return undefined;
    let tag = Math.floor(Math.random() * SLOTS);
    while (this.#nodeBySlot[calculateSlot(String(tag))] !== node) tag++;
    return tag;
  }

  /** Redis closes idle connections, and masters leave, so a master is only down once a call to it fails. */
  onIdleClose(): void {
    this.#refreshSoon();
  }

  /** The node may have left the Cluster, in which case its calls belong elsewhere and nothing is down. */
  async onUnreachable(node: RedisNode): Promise<void> {
    if (node.pending === 0) return;
    const { problem } = node.connection;
    await this.#refresh();
    // Its calls have been answered meanwhile, and all that it may hold is its own probe.
    if (node.failure) return;
    const leaving: Batch[] = [];
    let someStay = false;
    for (const batch of node.takeUnsent()) {
      if (batch.asking || this.#nodeBySlot[batch.slot] === node) {
        node.enqueue(batch);
        someStay = true;
      } else {
        leaving.push(batch);
      }
    }
    if (someStay && !node.connection.isReady) node.goDown(problem);
    this.#sendNow(leaving);
  }

  // The map

  #refreshSoon(): void {
    if (this.#refreshTimer || this.#closed) return;
    const intervalMs = this.#started ? REFRESH_INTERVAL_MS : reconnectDelayMs(this.#lastRead);
    const refresh = (): void => {
      this.#refreshTimer = undefined;
      void this.#refresh();
    };
    this.#refreshTimer = setTimeout(refresh, Math.max(0, this.#readAt + intervalMs - performance.now()));
  }

  /** Reads the map, and goes on reading it while anything is down. It never rejects. */
  async #refresh(): Promise<void> {
    const read = ++this.#lastRead;
    this.#readAt = performance.now();
    if (this.context.health.anyDown) this.#refreshSoon();
    try {
      const ranges = await this.#reader.read(this.#reachableMasters().map(({ node }) => node.connection));
      if (ranges === undefined || read < this.#appliedRead || this.#closed) return;
      const isFirst = this.#appliedRead === 0;
      this.#appliedRead = read;
      this.#assignSlots(ranges);
      this.#dropUnusedMasters();
      if (isFirst) await this.#start();
      this.#endMapOutage();
    } catch (error) {
      if (this.#closed) return;
      const reason = errorText(error as Error);
      if (!this.#started) this.#map.failure = new RedisFailure(reason, false);
      this.context.health.reportConnectError(reason);
    }
  }

  #assignSlots(ranges: readonly SlotRange[]): void {
    this.#nodeBySlot = new Array(SLOTS);
    for (const { first, last, master } of ranges) this.#nodeBySlot.fill(this.#masterAt(master).node, first, last + 1);
  }

  /** Closes the connections to nodes that serve no slot and are importing none. */
  #dropUnusedMasters(): void {
    const serving = new Set(this.#nodeBySlot);
    for (const [name, master] of [...this.#masters]) {
      const { node, redirectedAt } = master;
      if (serving.has(node)) continue;
      if (node.isBusy || performance.now() - redirectedAt < IMPORTING_MS) {
        this.#refreshSoon();
        continue;
      }
      const wasDown = node.failure !== undefined;
      this.#masters.delete(name);
      node.close('the node has left the Cluster');
      if (master === this.#subscribedTo) this.context.subscriber.reopen();
      if (wasDown) this.context.health.markUp(node);
    }
  }

  async #start(): Promise<void> {
    const attempts = [...this.#masters.values()].map(({ node: { connection } }) =>
      Promise.race([once(connection, 'ready'), once(connection, 'close')]),
    );
    await Promise.race([Promise.all(attempts), delay(FIRST_CONNECT_MS, { ref: false })]);
    this.#started = true;
  }

  #endMapOutage(): void {
    for (const slot of this.#unservedSlots) if (this.#nodeBySlot[slot]) this.#unservedSlots.delete(slot);
    if (!this.#started || this.#unservedSlots.size > 0 || !this.#map.failure) return;
    this.#map.failure = undefined;
    this.context.health.markUp(this.#map);
  }

  /** Connects to it, if it is new. */
  #masterAt(address: Address): Master {
    const name = addressText(address);
    let master = this.#masters.get(name);
    if (master === undefined) {
      const node = new RedisNode(this.connector.connect(address), this.context, this, name);
      master = { node, address, redirectedAt: -Infinity };
      this.#masters.set(name, master);
    }
    return master;
  }

  #reachableMasters(): Master[] {
    return [...this.#masters.values()].filter(({ node }) => node.connection.isReady && !node.failure);
  }
}
