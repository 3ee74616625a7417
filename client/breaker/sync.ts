// What goes between this replica and Redis for a circuit. Outcomes, and calls that wait to start, gather in a draft,
// which becomes one call of lua/breaker/sync.lua. A circuit has one such call in flight, so outcomes keep their order.

import { ConfigError } from '../core/errors.js';
import { clearTimeout, performance, setTimeout } from '../core/timers.js';
import { type Connected, MAX_PENDING_CALLS } from '../fleet/runtime.js';
import { denial } from '../fleet/shared-policy.js';
import { RedisFailure } from '../redis/call.js';
import type { AllSubjects } from './all-subjects.js';
import { admission, answerOf, type CircuitAnswer } from './answer.js';
import type { CachedCircuit } from './cached.js';
import type { CircuitEvents } from './events.js';
import type { LocalCircuit } from './local.js';
import { IndexQueue } from './open-index.js';
import type { BreakerPolicy } from './options.js';
import { OutageLog } from './outages.js';
import type { CircuitRecord, OutcomeRun } from './record.js';
import { probeIds, type SyncArgs, SyncCall, type SyncReply } from './script.js';
import { isLocalId } from './state-machine.js';

/** Half of the 10 ms within which a success is reported. */
const FLUSH_MS = 5;
/** Keeps one script call short. */
const MAX_RUNS = 1000;
/** Calls keep a record alive, so its entry in the index of open circuits is renewed this often. */
const REINDEX_MS = 3_600_000;

/** What the circuits of one client share to reach Redis. */
export class SyncScheduler {
  readonly index: IndexQueue;
  readonly outages: OutageLog;
  /** The client is closing, and could not report a new probe. */
  closing = false;
  readonly #unflushed = new Set<CircuitSync>();
  #timer: NodeJS.Timeout | undefined;
  #tokens = 0;

  constructor(readonly client: Connected) {
    this.index = new IndexQueue(client);
    this.outages = new OutageLog(client);
    client.runtime.heartbeat?.addReporter(this.outages);
  }

  /** Never repeats, in any process. */
  newToken(): string {
    return `${this.client.runtime.id}-${(++this.#tokens).toString(36)}`;
  }

  flushSoon(sync: CircuitSync): void {
    this.#unflushed.add(sync);
    this.#timer ??= setTimeout(() => {
      const due = [...this.#unflushed];
      this.#unflushed.clear();
      this.#timer = undefined;
      for (const each of due) void each.flush();
    }, FLUSH_MS).unref();
  }

  close(): Promise<void> {
    clearTimeout(this.#timer);
    return this.index.close();
  }
}

/** A call that is waiting to start. */
interface WaitingCall {
  /** On `performance.now()`. */
  readonly since: number;
  resolve(answer: CircuitAnswer): void;
  reject(error: unknown): void;
}

/** What will go in one script call. More can be added until the moment it is sent. */
class Draft {
  readonly runs: OutcomeRun[] = [];
  /** The ids of probes that ended with nothing to report. */
  readonly released: string[] = [];
  waiters: WaitingCall[] = [];
  /** It goes as soon as it may, even with no waiters. */
  isUrgent = false;
  /** Its waiters have asked before. They take its answer even if a message shows that to be out of date. */
  isSecondAsk = false;
  /** On `performance.now()`. */
  sentAt: number | undefined;
  /** The newest revision that a message told of while it was in flight. */
  revisionHeard = 0;
  finish: ((result: SyncReply | Error) => void) | undefined;
  #lastRun: OutcomeRun | undefined;
  #result: Promise<SyncReply | Error> | undefined;

  constructor(readonly token: string) {}

  /** Gives false if the run only lengthened the one before it. */
  add(run: OutcomeRun): boolean {
    const last = this.#lastRun;
    if (last !== undefined && endedAlike(last, run)) {
      last.count += run.count;
      return false;
    }
    this.runs.push(run);
    this.#lastRun = run;
    return true;
  }

  get isDue(): boolean {
    return this.isUrgent || this.waiters.length > 0 || this.runs.length >= MAX_RUNS;
  }

  /** It never rejects. */
  get result(): Promise<SyncReply | Error> {
    this.#result ??= new Promise((resolve) => {
      this.finish = resolve;
    });
    return this.#result;
  }
}

const mayChangeState = ({ failed, slow, probe }: OutcomeRun): boolean => failed || slow || probe !== undefined;

function endedAlike(a: OutcomeRun, b: OutcomeRun): boolean {
  return (
    a.generation === b.generation &&
    a.failed === b.failed &&
    a.slow === b.slow &&
    a.probe === b.probe &&
    a.error === b.error &&
    a.retryAfterMs === b.retryAfterMs
  );
}

/** One circuit, and the state that this replica keeps for it. Replies from Redis update that state. */
export interface CircuitState {
  readonly policy: BreakerPolicy;
  readonly subject: string | undefined;
  readonly key: string;
  readonly cached: CachedCircuit;
  readonly local: LocalCircuit;
  readonly events: CircuitEvents;
  /** Absent for a breaker's own circuit, and under `redis: 'memory'`. */
  readonly allSubjects: AllSubjects | undefined;
}

/** One circuit's traffic to Redis. */
export class CircuitSync {
  #inFlight: Draft | undefined;
  /** Oldest first. All but the last are full. */
  #waiting: Draft[] = [];
  /** When this replica last had the circuit indexed as not closed. */
  #indexedAt: number | undefined;

  /** `onTraffic` is called when a draft begins, and when a reply has been applied. */
  constructor(
    private readonly scheduler: SyncScheduler,
    private readonly circuit: CircuitState,
    private readonly onTraffic: () => void,
  ) {}

  get isDown(): boolean {
    return this.scheduler.client.store.isDown(this.circuit.key);
  }

  get isBusy(): boolean {
    return this.#inFlight !== undefined || this.#waiting.length > 0;
  }

  /** The answer of the last reply, if a call may still take it. `localNow` is `performance.now()`. */
  cachedAnswer(localNow: number): CircuitAnswer | undefined {
    const { policy, cached } = this.circuit;
    return policy.settings.consistency === 'strict' || this.isDown ? undefined : cached.answer(localNow);
  }

  ask(): CircuitAnswer | Promise<CircuitAnswer> {
    const { waiters } = this.#openDraft();
    if (waiters.length >= MAX_PENDING_CALLS) return denial('OVERLOADED');
    return new Promise((resolve, reject) => {
      waiters.push({ since: performance.now(), resolve, reject });
      this.#sendNext();
    });
  }

  /** What may change the state is sent at once, and gives a promise to wait for. Successes gather for `FLUSH_MS`. */
  report(run: OutcomeRun): Promise<unknown> | undefined {
    const draft = this.#openDraft();
    const isNewRun = draft.add(run);
    if (mayChangeState(run) || this.circuit.policy.settings.consistency === 'strict') return this.send(draft);
    if (isNewRun) this.scheduler.flushSoon(this);
    return undefined;
  }

  /** Frees probes' places with the next script call. */
  release(probes: readonly string[]): void {
    if (probes.length > 0) this.#openDraft().released.push(...probes);
  }

  /** A message has told of this revision, so a reply that is on its way may be out of date. */
  noteRevision(revision: number): void {
    const draft = this.#inFlight;
    if (draft?.sentAt !== undefined) draft.revisionHeard = Math.max(draft.revisionHeard, revision);
  }

  /** Makes a script call as soon as it may, even with nothing to say. The promise never rejects. */
  send(draft = this.#openDraft()): Promise<SyncReply | Error> {
    const { result } = draft;
    draft.isUrgent = true;
    this.#sendNext();
    return result;
  }

  /** Sends what is waiting. Resolves once all of it has been answered. */
  flush(): Promise<unknown> | undefined {
    const last = this.#waiting.at(-1);
    return last ? this.send(last) : this.#inFlight?.result;
  }

  /** The draft that takes whatever comes next. One that was given to the store is open until its batch is sent. */
  #openDraft(): Draft {
    const waiting = this.#waiting;
    const last = waiting.length > 0 ? waiting[waiting.length - 1] : this.#inFlight;
    if (last !== undefined && last.sentAt === undefined && last.runs.length < MAX_RUNS) return last;
    const draft = new Draft(this.scheduler.newToken());
    this.#waiting.push(draft);
    this.onTraffic();
    return draft;
  }

  #sendNext(): void {
    const [draft] = this.#waiting;
    if (this.#inFlight || draft === undefined) return;
    if (!draft.isDue) {
      // Its waiters were answered by the reply before it.
      if (draft.runs.length === 0 && draft.released.length === 0) this.#waiting = [];
      return;
    }
    this.#inFlight = this.#waiting.shift();
    const { key, policy, allSubjects } = this.circuit;
    const seal = (): SyncArgs => this.#seal(draft);
    const complete = (result: SyncReply | Error): void => this.#complete(draft, result);
    const call = new SyncCall(key, policy.settings.spec, draft.waiters[0]?.since, seal, complete);
    this.scheduler.client.store.submit(call);
    // Each reply renews the view, so a busy subject's calls never ask, and would never read the breaker's hold.
    void allSubjects?.refresh();
  }

  #seal(draft: Draft): SyncArgs {
    draft.sentAt = performance.now();
    const { policy, subject, events, allSubjects } = this.circuit;
    return {
      name: policy.name,
      subject,
      id: policy.runtime.id,
      label: policy.runtime.label,
      heard: events.revision,
      token: draft.token,
      runs: draft.runs,
      released: draft.released,
      asks: draft.waiters.length,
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
    this.onTraffic();
    draft.finish?.(result);
  }

  #apply(draft: Draft, { record, probes, missed, made }: SyncReply): void {
    const { policy, subject, cached, local, events } = this.circuit;
    const isCurrent = draft.revisionHeard <= (record?.revision ?? 0);
    if (isCurrent) {
      cached.renew(record, draft.sentAt as number);
      local.forgetIfOutdated(record);
    }
    // Waiters ask again only once, or a circuit that changes faster than a round trip would never answer them.
    if (record && (isCurrent || draft.isSecondAsk || this.scheduler.closing)) this.#answer(draft, record, probes);
    else if (draft.waiters.length > 0) this.#askAgain(draft, probes);

    this.#keepIndexed(record, made.length > 0);
    for (const change of made) {
      events.count(change);
      this.scheduler.outages.noteChange({ name: policy.name, subject }, change);
    }
    for (const change of [...missed, ...made]) events.emitShared(change);
    if (isCurrent) {
      events.resyncShared(record);
      this.#answerLaterWaiters();
    }
  }

  /** The first waiters get the probes. */
  #answer({ waiters }: Draft, record: CircuitRecord, probes: readonly string[]): void {
    const { cached, policy } = this.circuit;
    cached.addProbes(probes, record.at + policy.settings.rules.probeTimeoutMs);
    const answer = answerOf(record, record.at);
    for (const [index, { resolve }] of waiters.entries()) {
      resolve(index < probes.length ? admission(record.generation, probes[index], false) : answer);
    }
  }

  #askAgain({ waiters }: Draft, unusedProbes: readonly string[]): void {
    const next = this.#openDraft();
    next.waiters = [...waiters, ...next.waiters];
    next.released.push(...unusedProbes);
    next.isSecondAsk = true;
  }

  /** Calls that came while the script call was in flight need no round trip of their own. */
  #answerLaterWaiters(): void {
    const waiters = this.#waiting.at(-1)?.waiters ?? [];
    const answer = waiters.length > 0 && this.cachedAnswer(performance.now());
    if (!answer) return;
    for (const { resolve } of waiters.splice(0)) resolve(answer);
  }

  /** Whoever finds a circuit open indexes it, since the replica that opened it may have died. */
  #keepIndexed(record: CircuitRecord | undefined, hasChanged: boolean): void {
    const isOpen = record !== undefined && record.state !== 'closed';
    const indexedAt = this.#indexedAt;
    const isIndexRight = isOpen ? record.at - (indexedAt ?? -Infinity) < REINDEX_MS : indexedAt === undefined;
    if (isIndexRight && !hasChanged) return;
    this.#indexedAt = isOpen ? record.at : undefined;
    this.#reindex();
  }

  #reindex(): void {
    const { policy, subject } = this.circuit;
    if (subject !== undefined) this.scheduler.index.add(policy.name, subject);
  }

  /** The script call failed, so the local circuit takes its outcomes and answers its waiters. */
  #fallBack({ token, runs, released, waiters }: Draft, error: Error): void {
    const { cached, local, policy } = this.circuit;
    // Outcomes are never sent twice. Freeing a probe's place twice is harmless, so that is tried again.
    this.release(released);
    this.release(runs.flatMap(({ probe }) => (probe === undefined || isLocalId(probe) ? [] : [probe])));
    if (error instanceof RedisFailure && error.mayHaveRun) {
      // Redis may have granted probes that nobody will use, and may have changed the circuit's state.
      this.release(probeIds(token, Math.min(waiters.length, policy.settings.rules.probes)));
      if (!this.isDown) this.scheduler.flushSoon(this);
      if (runs.some(mayChangeState)) this.#reindex();
    }
    cached.invalidate();
    if (error instanceof ConfigError) throw error;
    for (const run of runs) local.report(run);
    for (const { resolve } of waiters) resolve(local.decide());
  }
}
