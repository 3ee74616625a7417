// Every policy of one kind, with its status and recent traffic.

import type { Page, Traffic } from '../../../admin/schemas.js';
import { statusOf } from '../../../describe/policy.js';
import { type InfoByKind, type Kind, type Status, worstFirst } from '../../../describe/status.js';
import { clockTime } from '../time.js';
import type { Api, Query } from './api.js';
import { POLL_INTERVAL_MS } from './poller.js';
import { RateMeter } from './rates.js';

const SWEEP_PAGE_SIZE = 500;
/** A sweep of several pages rests this many times as long as it took, which bounds the load one tab can cause. */
const SWEEP_REST_FACTOR = 5;
const MAX_SPOT_READS = 40;
const MINUTE_MS = 60_000;

const byName = new Intl.Collator('en', { numeric: true }).compare;

export interface Row<K extends Kind = Kind> {
  kind: K;
  info: InfoByKind[K];
  rates: RateMeter;
  /** In a catalog of several pages, only the policies on screen have it. */
  lastMinute: Traffic | undefined;
  status: Status;
  /** When its request was sent, on the page's own clock. */
  askedAt: number;
}

/** Every policy of one kind. The server lists only by name, so trouble can be put first only by reading them all. */
export class Catalog<K extends Kind> {
  /** Whether a whole sweep has finished. Until then, nothing can be said to be absent. */
  complete = false;
  readonly #rows = new Map<string, Row<K>>();
  readonly #changed = new Set<string>();
  readonly #onScreen = new Set<{ name: string }>();
  #ranked: Row<K>[] | undefined;

  constructor(
    readonly kind: K,
    private readonly api: Api,
    private readonly onPage: () => void,
  ) {}

  /** Trouble first, then by name. */
  get rows(): Row<K>[] {
    this.#ranked ??= [...this.#rows.values()].sort((a, b) => worstFirst(a, b) || byName(a.info.name, b.info.name));
    return this.#ranked;
  }

  find(name: string): Row<K> | undefined {
    return this.#rows.get(name);
  }

  markChanged(name: string): void {
    this.#changed.add(name);
  }

  /** Keeps one policy fresh between sweeps, until the function it returns is called. */
  watch(name: string): () => void {
    const watcher = { name };
    this.#onScreen.add(watcher);
    return () => this.#onScreen.delete(watcher);
  }

  /** Resolves to how long to rest before the next sweep. */
  async sweep(): Promise<number> {
    const startedAt = performance.now();
    let cursor: string | null = null;
    do {
      const trafficMs = this.#rows.size < SWEEP_PAGE_SIZE ? MINUTE_MS : undefined;
      cursor = await this.#read({ cursor, limit: SWEEP_PAGE_SIZE, trafficMs });
      if (cursor) this.onPage();
    } while (cursor);
    for (const [name, { askedAt }] of this.#rows) if (askedAt < startedAt) this.#rows.delete(name);
    this.#ranked = undefined;
    this.complete = true;
    return this.#rows.size < SWEEP_PAGE_SIZE ? 0 : SWEEP_REST_FACTOR * (performance.now() - startedAt);
  }

  /** Reads the policies that events have named and, where sweeps are far apart, those on screen. */
  async spotRead(): Promise<void> {
    const dueAt = performance.now() - POLL_INTERVAL_MS;
    const watched = this.#rows.size < SWEEP_PAGE_SIZE ? [] : [...this.#onScreen].map(({ name }) => name);
    const due = watched.filter((name) => (this.find(name)?.askedAt ?? -Infinity) <= dueAt);
    const names = new Set([...[...this.#changed].slice(0, MAX_SPOT_READS), ...due]);
    for (const name of names) this.#changed.delete(name);
    // A name sorts first among those that start with it, and a list leaves out the history and the permits.
    await Promise.all([...names].map((prefix) => this.#read({ prefix, limit: 1, trafficMs: MINUTE_MS })));
  }

  async #read(query: Query): Promise<string | null> {
    const { kind } = this;
    const askedAt = performance.now();
    const { items, nextCursor } = await this.api.get<Page<InfoByKind[K]>>(`${kind}s`, query);
    for (const info of items) {
      const known = this.find(info.name);
      if (known && known.askedAt > askedAt) continue;
      const rates = known?.rates ?? new RateMeter();
      rates.add(info.now, info.counters);
      const status = statusOf(info, clockTime, rates.latest);
      this.#rows.set(info.name, { kind, info, rates, lastMinute: info.traffic ?? known?.lastMinute, status, askedAt });
    }
    this.#ranked = undefined;
    return nextCursor;
  }
}
