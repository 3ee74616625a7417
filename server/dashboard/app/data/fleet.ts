// All that the page knows of the fleet. Views read it, and are drawn again after each poll.
import type { AdminEvent, Identity, ReplicaList } from '../../../admin/schemas.js';
import { KINDS, type Kind } from '../../../describe/status.js';
import { type Api, ApiError, followEvents, promptly } from './api.js';
import { Catalog, type Row } from './catalog.js';
import { Poller, type Task } from './poller.js';

const OVERDUE = new ApiError({ code: 'OVERDUE', message: 'The admin server is not answering in time' });

/** What the page knows of the fleet, and the polls that keep it current. */
export class Fleet {
  readonly catalogs: { [K in Kind]: Catalog<K> };
  replicas: ReplicaList | undefined;
  /** When every poll was last known to be working, on the browser's clock. */
  goodAt: number | undefined;
  readonly #pollers = new Set<Poller>();
  #roster: Poller | undefined;
  #overdue = false;
  #sweeps: Poller[] = [];
  #stream: AbortController | undefined;
  #onChange = (): void => {};

  constructor(
    readonly api: Api,
    readonly identity: Identity,
  ) {
    const catalog = <K extends Kind>(kind: K): Catalog<K> => new Catalog(kind, api, () => this.#onChange());
    this.catalogs = { breaker: catalog('breaker'), limiter: catalog('limiter'), bulkhead: catalog('bulkhead') };
  }

  get rows(): Row[] {
    return KINDS.flatMap((kind): Row[] => this.catalogs[kind].rows);
  }

  get complete(): boolean {
    return KINDS.every((kind) => this.catalogs[kind].complete);
  }

  /** Why what is on screen may be out of date. */
  get problem(): ApiError | undefined {
    const failure = this.#roster?.error ?? this.#sweeps.find(({ error }) => error)?.error;
    return failure ?? (this.#overdue ? OVERDUE : undefined);
  }

  /** Polls until the function it returns is called. */
  start(onChange: () => void): () => void {
    this.#onChange = onChange;
    const catalogs = Object.values(this.catalogs);
    const readReplicas = async (): Promise<void> => {
      const onOverdue = (): void => {
        this.#overdue = true;
        onChange();
      };
      try {
        this.replicas = await promptly(this.api.get<ReplicaList>('replicas'), onOverdue);
      } finally {
        this.#overdue = false;
      }
      if (!this.problem) this.goodAt = Date.now();
    };
    this.#roster = this.poll(readReplicas);
    this.#sweeps = catalogs.map((catalog) => this.poll(() => catalog.sweep()));
    for (const catalog of catalogs) this.poll(() => catalog.spotRead());
    this.#follow();
    document.addEventListener('visibilitychange', this.#follow);
    return () => {
      document.removeEventListener('visibilitychange', this.#follow);
      this.#stream?.abort();
      for (const poller of this.#pollers) this.release(poller);
    };
  }

  poll(task: Task): Poller {
    const poller = new Poller(task, () => this.#onChange());
    this.#pollers.add(poller);
    return poller;
  }

  release(poller: Poller): void {
    poller.stop();
    this.#pollers.delete(poller);
  }

  /** Has a policy, and every open panel, read again at once. */
  changed(kind: Kind, name: string): void {
    this.catalogs[kind].markChanged(name);
    for (const poller of this.#pollers) if (!this.#sweeps.includes(poller)) poller.wake();
  }

  /** A hidden tab gives up its stream, since a browser allows only six connections to one HTTP/1.1 server. */
  readonly #follow = (): void => {
    this.#stream?.abort();
    if (document.hidden) return;
    this.#stream = new AbortController();
    void followEvents(this.api, (event) => this.#onEvent(event), this.#stream.signal);
  };

  #onEvent(event: AdminEvent): void {
    if (event.type === 'audit') this.changed(event.record.kind, event.record.name);
    else if (event.type !== 'stateChange') for (const poller of this.#pollers) poller.wake();
    else if (event.subject === null) this.changed('breaker', event.name);
  }
}
