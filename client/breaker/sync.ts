import { ConfigError } from '../core/errors.js';
import { performance } from '../core/timers.js';
import { MAX_PENDING_CALLS } from '../fleet/runtime.js';
import { denial } from '../fleet/shared-policy.js';
import { RedisFailure } from '../redis/call.js';
import type { Store } from '../redis/store.js';
import { type Answer, admission, answerOf } from './admission.js';
import type { Circuit } from './circuit.js';
import type { Run } from './record.js';
import { probeIds, type SyncArgs, SyncCall, type SyncReply } from './script.js';
import { isLocalId } from './state-machine.js';

/** Keeps one script call short. */
const MAX_RUNS = 1000;
/** Calls keep a record alive, so its entry in the index of open circuits is renewed this often. */
const REINDEX_MS = 3_600_000;

/** A call that is waiting to start. */
interface Waiter {
  /** On `performance.now()`. */
  readonly since: number;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

/** What will go in one script call. More can be added until the moment it is sent. */
interface Draft {
  readonly token: string;
  readonly runs: Run[];
  readonly released: string[];
  waiters: Waiter[];
  /** It goes as soon as it may, even with no waiters. */
  urgent: boolean;
  /** Its waiters take its answer even if a newer change is heard of meanwhile. */
  final: boolean;
  /** On `performance.now()`. */
  sentAt?: number;
  /** The newest revision that a message told of while it was in flight. */
  overtakenBy: number;
  /** Made only if someone waits for the result. It never rejects. */
  done?: Promise<SyncReply | Error>;
  finish?: (result: SyncReply | Error) => void;
}

const isDue = ({ urgent, waiters, runs }: Draft): boolean => urgent || waiters.length > 0 || runs.length >= MAX_RUNS;

function whenDone(draft: Draft): Promise<SyncReply | Error> {
  draft.done ??= new Promise((resolve) => {
    draft.finish = resolve;
  });
  return draft.done;
}

function endedAlike(a: Run, b: Run): boolean {
  const sameEnd =
    a.failed === b.failed && a.slow === b.slow && a.error === b.error && a.retryAfterMs === b.retryAfterMs;
  return sameEnd && a.generation === b.generation && a.probe === b.probe;
}

/** One circuit's traffic to Redis. Only one script call is in flight, so outcomes keep their order. */
export class RedisSync {
  #inFlight: Draft | undefined;
  /** Oldest first. All but the last are full. */
  #waiting: Draft[] = [];
  /** When this replica last had the circuit indexed as not closed. */
  #indexedAt: number | undefined;

  constructor(
    private readonly store: Store,
    private readonly circuit: Circuit,
  ) {}

  get isDown(): boolean {
    return this.store.isDown(this.circuit.key);
  }

  get isBusy(): boolean {
    return this.#inFlight !== undefined || this.#waiting.length > 0;
  }

  ask(): Answer | Promise<Answer> {
    const { waiters } = this.#draft();
    if (waiters.length >= MAX_PENDING_CALLS) return denial('OVERLOADED');
    return new Promise((resolve, reject) => {
      waiters.push({ since: performance.now(), resolve, reject });
      this.#sendNext();
    });
  }

  /** An urgent report is sent at once, and gives a promise to wait for. Others gather for a few milliseconds. */
  report(run: Run, urgent: boolean): Promise<unknown> | undefined {
    const draft = this.#draft();
    const last = draft.runs[draft.runs.length - 1];
    const joins = last !== undefined && endedAlike(last, run);
    if (joins) last.count += run.count;
    else draft.runs.push(run);
    if (urgent) return this.send(draft);
    if (!joins) this.circuit.host.flushSoon(this.circuit);
    return undefined;
  }

  /** Frees probes' places with the next script call. */
  release(probes: readonly string[]): void {
    if (probes.length > 0) this.#draft().released.push(...probes);
  }

  /** A message has told of this revision, so a reply that is on its way may be out of date. */
  noteRevision(revision: number): void {
    const sent = this.#inFlight;
    if (sent?.sentAt !== undefined) sent.overtakenBy = Math.max(sent.overtakenBy, revision);
  }

  /** Makes a script call as soon as it may, even with nothing to say. The promise never rejects. */
  send(draft = this.#draft()): Promise<SyncReply | Error> {
    const done = whenDone(draft);
    draft.urgent = true;
    this.#sendNext();
    return done;
  }

  /** Sends what is waiting. Resolves once all of it has been answered. */
  flush(): Promise<unknown> | undefined {
    const last = this.#waiting.at(-1);
    return last ? this.send(last) : this.#inFlight && whenDone(this.#inFlight);
  }

  /** The draft that takes whatever comes next. */
  #draft(): Draft {
    const open = this.#waiting.at(-1) ?? this.#inFlight;
    if (open !== undefined && open.sentAt === undefined && open.runs.length < MAX_RUNS) return open;
    const token = this.circuit.host.newToken();
    const draft = { token, runs: [], released: [], waiters: [], urgent: false, final: false, overtakenBy: 0 };
    this.#waiting.push(draft);
    this.circuit.updateRetention();
    return draft;
  }

  #sendNext(): void {
    const [next] = this.#waiting;
    if (this.#inFlight || next === undefined) return;
    if (isDue(next)) {
      this.#inFlight = this.#waiting.shift();
      const { key, policy, allSubjects } = this.circuit;
      const gather = (): SyncArgs => this.#seal(next);
      const complete = (result: SyncReply | Error): void => this.#complete(next, result);
      this.store.submit(new SyncCall(key, policy.settings.spec, next.waiters[0]?.since, gather, complete));
      // Each reply renews the view, so a busy subject's calls never ask, and would never read the breaker's hold.
      void allSubjects?.refresh();
    } else if (next.runs.length + next.released.length === 0) {
      this.#waiting = [];
    }
  }

  #seal(draft: Draft): SyncArgs {
    draft.sentAt = performance.now();
    const { token, runs, released, waiters } = draft;
    const { policy, subject, transitions, allSubjects } = this.circuit;
    const { id, label } = policy.runtime;
    return {
      name: policy.name,
      subject,
      id,
      label,
      heard: transitions.revision,
      token,
      runs,
      released,
      asks: waiters.length,
      resetAt: allSubjects?.resetAt,
    };
  }

  #complete(draft: Draft, result: SyncReply | Error): void {
    this.#inFlight = undefined;
    try {
      if (result instanceof Error) this.#fallBack(draft, result);
      else this.#apply(draft, result);
    } catch (error) {
      // Only a broken injected clock throws here.
      for (const { reject } of draft.waiters) reject(error);
    }
    this.#sendNext();
    this.circuit.updateRetention();
    draft.finish?.(result);
  }

  #apply(draft: Draft, { record, probes, missed, made }: SyncReply): void {
    const { local, transitions, host } = this.circuit;
    const isCurrent = draft.overtakenBy <= (record?.revision ?? 0);
    if (isCurrent) local.renew(record, draft.sentAt as number);
    // Waiters ask again only once, or a circuit that changes faster than a round trip would never answer them.
    if (record && (isCurrent || draft.final || host.closing)) {
      local.addProbes(probes, record.at);
      const answer = answerOf(record, record.at);
      for (const [index, { resolve }] of draft.waiters.entries()) {
        resolve(index < probes.length ? admission(record.generation, probes[index]) : answer);
      }
    } else if (draft.waiters.length > 0) {
      const next = this.#draft();
      next.waiters = [...draft.waiters, ...next.waiters];
      next.released.push(...probes);
      next.final = true;
    }

    this.#keepIndexed(record, made);
    for (const change of made) transitions.count(change);
    for (const change of [...missed, ...made]) transitions.emitShared(change);
    if (!isCurrent) return;
    transitions.resyncShared(record);
    // Those who came while the read was in flight need no read of their own.
    const later = this.#waiting.at(-1)?.waiters ?? [];
    const answer = later.length > 0 && this.circuit.answerAtOnce();
    if (answer) for (const { resolve } of later.splice(0)) resolve(answer);
  }

  /** Finding a circuit open is reason enough, since whoever opened it may have died. */
  #keepIndexed(record: SyncReply['record'], made: SyncReply['made']): void {
    const isOpen = record !== undefined && record.state !== 'closed';
    const indexedAt = this.#indexedAt;
    const isTrue = isOpen ? record.at - (indexedAt ?? -Infinity) < REINDEX_MS : indexedAt === undefined;
    if (isTrue && made.length === 0) return;
    this.#indexedAt = isOpen ? record.at : undefined;
    this.circuit.host.reindex(this.circuit);
  }

  /** Outcomes are never sent twice. Freeing a probe's place twice is harmless, so that is tried again. */
  #fallBack({ token, runs, released, waiters }: Draft, error: Error): void {
    const { local, policy, host } = this.circuit;
    const mayHaveRun = error instanceof RedisFailure && error.mayHaveRun;
    this.release([
      ...released,
      ...runs.flatMap(({ probe }) => (probe === undefined || isLocalId(probe) ? [] : [probe])),
      ...probeIds(token, mayHaveRun ? Math.min(waiters.length, policy.settings.rules.probes) : 0),
    ]);
    if (mayHaveRun && !this.isDown) host.flushSoon(this.circuit);
    if (mayHaveRun && runs.some(({ failed, slow, probe }) => failed || slow || probe)) host.reindex(this.circuit);
    local.cache.invalidate();
    if (error instanceof ConfigError) throw error;
    for (const run of runs) local.report(run);
    for (const { resolve } of waiters) resolve(local.decide());
  }
}
