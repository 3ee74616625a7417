import type { Store } from '../redis/store.js';
import type { Exchange, Reply } from './exchange.js';

/** A circuit's traffic to Redis: one exchange in flight, so outcomes keep their order, and one filling behind it. */
export class Outbox {
  flying: Exchange | undefined;
  next: Exchange | undefined;

  constructor(
    private readonly store: Store,
    private readonly create: () => Exchange,
  ) {}

  get busy(): boolean {
    return this.flying !== undefined || this.next !== undefined;
  }

  /** The first exchange that can still take something. */
  get draft(): Exchange {
    if (this.flying?.sealed === false) return this.flying;
    this.next ??= this.create();
    return this.next;
  }

  /** Sends what is waiting, if it is due and nothing is in flight. */
  pump(): void {
    const { next } = this;
    if (this.flying || next === undefined || !(next.urgent || next.askers.length > 0)) return;
    this.flying = next;
    this.next = undefined;
    this.store.submit(next);
  }

  /** Sends the draft as soon as it may go. The promise never rejects. */
  send(): Promise<Reply | Error> {
    const { draft } = this;
    const { done } = draft;
    draft.urgent = true;
    this.pump();
    return done;
  }
}
