// The batches that one node has yet to answer: those that wait to be sent, and those in flight. It chooses which goes
// next, and says whether there is room for it. A burst waits here, because in Redis it would pass its deadline.
import Denque from 'denque';
import type { Batch } from './batch.js';
import type { Script } from './call.js';

/** Scripts take turns of this many calls, so a flood of takes cannot hold up a renewal. */
const CALLS_PER_TURN = 64;
/** The window is how many calls may be in flight. It halves when a batch arrives late, and grows with each reply. */
const MIN_WINDOW = 64;
const MAX_WINDOW = 2048;
/** Keeps a full window within half a timeout of Redis's work, when the timeout is short. */
const WINDOW_PER_TIMEOUT_MS = 10;
/** On Cluster most batches hold one call, and cost Redis as much as several. So batches in flight are bounded too. */
const MAX_BATCHES = 128;
/** A longer round trip needs more in flight. */
const MORE_BATCHES_PER_MS = 16;

/** A deadline that has passed. The batch runs nothing, and comes back with Redis's time. */
export const EXPIRED = 0;

export interface SentBatch {
  readonly batch: Batch;
  /** When it was sent: on `performance.now()`, and in the watchdog's ticks. */
  readonly at: number;
  readonly atTick: number;
  /** On `performance.now()`, or `EXPIRED`. */
  readonly deadline: number;
}

interface ScriptQueue {
  /** Came back without having run. They go first, to keep calls in order. */
  readonly returned: Batch[];
  /** Not an array, which takes long to shift once it holds a burst. */
  readonly waiting: Denque<Batch>;
}

const isEmpty = ({ returned, waiting }: ScriptQueue): boolean => returned.length + waiting.length === 0;

export class Backlog {
  readonly #queues = new Map<Script, ScriptQueue>();
  /** The queues that are not empty, next in turn first. */
  #turns: ScriptQueue[] = [];
  #callsThisTurn = 0;
  #unsentCalls = 0;

  /** Oldest first. Not a Set, whose discarded tables keep answered batches alive until a full collection. */
  readonly #sent: SentBatch[] = [];
  #sentCalls = 0;
  readonly #maxWindow: number;
  #window: number;
  #lostUntil = 0;

  constructor(private readonly timeoutMs: number) {
    this.#maxWindow = Math.min(MAX_WINDOW, WINDOW_PER_TIMEOUT_MS * timeoutMs);
    this.#window = this.#maxWindow;
  }

  get calls(): number {
    return this.#unsentCalls + this.#sentCalls;
  }

  get unsentCalls(): number {
    return this.#unsentCalls;
  }

  get sentCalls(): number {
    return this.#sentCalls;
  }

  /** Until then, a call that was given up may still reach Redis and run. */
  get lostUntil(): number {
    return this.#lostUntil;
  }

  /** Whether any caller has been waiting since `cutoff` or before. */
  hasWaitedSince(cutoff: number): boolean {
    const isThatOld = ({ since }: Batch): boolean => since <= cutoff;
    return this.#sent.some(({ batch }) => isThatOld(batch)) || this.#unsent().some(isThatOld);
  }

  // Waiting to be sent

  enqueue(batch: Batch): void {
    let queue = this.#queues.get(batch.script);
    if (queue === undefined) {
      queue = { returned: [], waiting: new Denque() };
      this.#queues.set(batch.script, queue);
    }
    if (isEmpty(queue)) this.#turns.push(queue);
    if (batch.resends > 0) queue.returned.push(batch);
    else queue.waiting.push(batch);
    this.#unsentCalls += batch.calls.length;
  }

  /** The batch to send next. There must be one. */
  takeNext(): Batch {
    const queue = this.#turns[0] as ScriptQueue;
    const batch = (queue.returned.shift() ?? queue.waiting.shift()) as Batch;
    this.#unsentCalls -= batch.calls.length;
    this.#callsThisTurn += batch.calls.length;
    if (isEmpty(queue) || this.#callsThisTurn >= CALLS_PER_TURN) {
      this.#callsThisTurn = 0;
      this.#turns.shift();
      if (!isEmpty(queue)) this.#turns.push(queue);
    }
    return batch;
  }

  takeUnsent(): Batch[] {
    const batches = this.#unsent();
    this.#queues.clear();
    this.#turns = [];
    this.#unsentCalls = 0;
    return batches;
  }

  #unsent(): Batch[] {
    return this.#turns.flatMap(({ returned, waiting }) => returned.concat(waiting.toArray()));
  }

  // In flight

  hasRoom(now: number, roundTripMs: number): boolean {
    if (this.#sentCalls >= this.#window) return false;
    if (this.#sent.length >= MAX_BATCHES + MORE_BATCHES_PER_MS * roundTripMs) return false;
    // What is sent behind a reply that is overdue would only expire in Redis, and hold up what comes after it.
    const oldest = this.#sent[0];
    return oldest === undefined || now - oldest.at <= this.timeoutMs / 2 + roundTripMs;
  }

  widenWindow(calls: number): void {
    this.#window = Math.min(this.#maxWindow, this.#window + calls);
  }

  halveWindow(): void {
    this.#window = Math.max(MIN_WINDOW, this.#window >> 1);
  }

  addSent(sent: SentBatch): void {
    this.#sent.push(sent);
    this.#sentCalls += sent.batch.calls.length;
  }

  isAwaited(sent: SentBatch): boolean {
    return this.#sent.includes(sent);
  }

  /** False if it was no longer awaited. */
  removeSent(sent: SentBatch): boolean {
    const index = this.#sent.indexOf(sent);
    if (index < 0) return false;
    if (index === 0) this.#sent.shift();
    else this.#sent.splice(index, 1);
    this.#sentCalls -= sent.batch.calls.length;
    return true;
  }

  /** Stops waiting for every batch in flight. */
  takeSent(): SentBatch[] {
    return this.#takeOldest(this.#sent.length);
  }

  /** Stops waiting for the batches as old as `cutoff` that can no longer run, and for all sent before them. */
  takeExpired(now: number, cutoff: number): SentBatch[] {
    const firstAlive = this.#sent.findIndex(({ deadline }) => deadline >= now);
    const expired = firstAlive < 0 ? this.#sent : this.#sent.slice(0, firstAlive);
    return this.#takeOldest(expired.findLastIndex(({ batch }) => batch.since <= cutoff) + 1);
  }

  #takeOldest(count: number): SentBatch[] {
    const taken = this.#sent.splice(0, count);
    for (const { batch, deadline } of taken) {
      this.#sentCalls -= batch.calls.length;
      this.#lostUntil = Math.max(this.#lostUntil, deadline);
    }
    return taken;
  }
}
