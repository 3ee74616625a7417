import type { Store } from '../redis/store.js';
import type { Exchange, Reply } from './exchange.js';

/** A circuit's traffic to Redis: one exchange in flight, so outcomes keep their order, and the rest behind it. */
export class Outbox {
  flying: Exchange | undefined;
  /** Oldest first. All but the last are full. */
  #waiting: Exchange[] = [];

  constructor(
    private readonly store: Store,
    private readonly create: () => Exchange,
  ) {}

  get busy(): boolean {
    return this.flying !== undefined || this.#waiting.length > 0;
  }

  /** The newest of the exchanges that are waiting. */
  get last(): Exchange | undefined {
    return this.#waiting.at(-1);
  }

  /** The exchange that takes whatever comes next. */
  get draft(): Exchange {
    const open = this.last ?? this.flying;
    if (open !== undefined && !open.sealed && !open.full) return open;
    const exchange = this.create();
    this.#waiting.push(exchange);
    return exchange;
  }

  /** Sends the oldest exchange, if it is due and nothing is in flight. */
  pump(): void {
    if (this.flying) return;
    const [next] = this.#waiting;
    if (next?.due) {
      this.flying = this.#waiting.shift();
      this.store.submit(next);
    } else if (next?.empty) {
      this.#waiting = [];
    }
  }

  /** Sends the draft as soon as it may go. The promise never rejects. */
  send(draft = this.draft): Promise<Reply | Error> {
    const { done } = draft;
    draft.urgent = true;
    this.pump();
    return done;
  }
}
