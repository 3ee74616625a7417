// What `gear.breaker` returns, and a client's set of breakers.
// A call gets an answer from its circuit (circuit.ts), runs if that admits it, and reports how it ended (call.ts).

import { Context, contextOf, onAbort } from '../core/context.js';
import type { ExecuteOptions, Guarded, Policy } from '../core/policy.js';
import { performance, yieldIfDue } from '../core/timers.js';
import { checkKnownFields, checkSignal, checkSubject } from '../core/validate.js';
import { type CallTrace, traceCall } from '../fleet/channels.js';
import type { Message } from '../fleet/messages.js';
import type { Runtime } from '../fleet/runtime.js';
import { denial, SharedPolicy } from '../fleet/shared-policy.js';
import { AllSubjects } from './all-subjects.js';
import { type CircuitAdmission, type CircuitAnswer, isAdmission, uncountedAdmission } from './answer.js';
import { AdmittedCall } from './call.js';
import { type Circuit, Circuits } from './circuit.js';
import { type BreakerPolicy, breakerKind } from './options.js';
import type { Breaker, BreakerCircuit, BreakerOptions, BreakerPermit, BreakerStatus } from './types.js';

/** About this many replicas index a transition that they only hear of, in case the one that made it does not. */
const BACKUP_INDEXERS = 4;
/** Stands for the breaker itself in a list of subjects, none of which can be empty. */
const THE_BREAKER = '';

/** What `upstream` needs of a circuit, beyond its public methods. */
export interface QueueingCircuit extends BreakerCircuit {
  /**
   * Like `execute`, with `queue` between the circuit and the call. An open circuit refuses before the call joins the
   * queue. One that opens meanwhile refuses when it leaves. Time in the queue is not held against the dependency.
   */
  executeAfter<T>(queue: Policy, fn: Guarded<T>, context: Context): Promise<T>;
  /** How long the circuit will go on refusing every call. */
  refusesForMs(): Promise<number>;
}

/** Runs calls through one circuit: a breaker's own, or one subject's. */
class CircuitHandle implements QueueingCircuit {
  readonly name: string;
  readonly #policy: BreakerPolicy;
  readonly #subject: string | undefined;
  /** A subject's circuit may be evicted at any time, so it is looked up at each use. */
  readonly #circuit: () => Circuit;
  readonly #allSubjects: AllSubjects | undefined;
  #sharedCall: AdmittedCall | undefined;

  constructor(policy: BreakerPolicy, subject: string | undefined, circuit: () => Circuit, allSubjects?: AllSubjects) {
    this.name = policy.name;
    this.#policy = policy;
    this.#subject = subject;
    this.#circuit = circuit;
    this.#allSubjects = allSubjects;
  }

  // With a closed circuit, this is the hottest path of the library. It reads the clock once, and neither it nor what it
  // calls is an async function, whose saved frame would be the largest cost of the call.
  execute<T>(fn: Guarded<T>, options?: ExecuteOptions): Promise<T> {
    const localNow = performance.now();
    const turnEnded = yieldIfDue(localNow);
    let result: Promise<T>;
    try {
      const context = Context.of(fn, options);
      context.abortSignal?.throwIfAborted();
      const trace = traceCall(this.#policy, this.#subject);
      const answer = this.#circuit().answerAtOnce(localNow);
      result = answer ? this.#run(fn, context, answer, trace, 0) : this.#askAndRun(fn, context, trace);
    } catch (error) {
      result = Promise.reject(error);
    }
    // The result waits and the call does not, so a call that does real work loses no time.
    return turnEnded ? settleAfter(turnEnded, result) : result;
  }

  async acquire(options: { signal?: AbortSignal | undefined } = {}): Promise<BreakerPermit> {
    if (contextOf(options) === undefined) checkKnownFields(options, ['signal']);
    const { signal } = options;
    checkSignal(signal);
    const turnEnded = yieldIfDue();
    if (turnEnded) await turnEnded;
    signal?.throwIfAborted();
    const trace = traceCall(this.#policy, this.#subject);
    const answer = this.#circuit().answerAtOnce(performance.now()) ?? (await this.#ask(signal, trace));
    const admission = this.#admit(answer, signal, trace);
    return new AdmittedCall(this.#policy, this.#circuit, admission, trace).toPermit();
  }

  async status(): Promise<BreakerStatus> {
    await Promise.all([this.#policy.runtime.beginCall(this.name), yieldIfDue()]);
    return this.#circuit().status();
  }

  async executeAfter<T>(queue: Policy, fn: Guarded<T>, context: Context): Promise<T> {
    await yieldIfDue();
    const signal = context.abortSignal;
    signal?.throwIfAborted();
    const own = this.#circuit().answerAtOnce(performance.now()) ?? (await this.#ask(signal, undefined));
    const answer = this.#underHold(own);
    const runAsAnswered = (inner: Context): Promise<T> =>
      this.#run(fn, inner, answer, traceCall(this.#policy, this.#subject), 0);
    if (!isAdmission(answer) && !this.#policy.isShadowed(answer)) return runAsAnswered(context);

    // A probe keeps its place while it waits. Any other call asks again.
    let holdsProbe = isAdmission(answer) && answer.probe !== undefined;
    try {
      return await queue.execute((inner) => {
        if (!holdsProbe) return this.execute(fn, inner);
        holdsProbe = false;
        return runAsAnswered(Context.from(inner));
      }, context);
    } finally {
      if (holdsProbe) this.#circuit().giveBack(answer);
    }
  }

  async refusesForMs(): Promise<number> {
    const { state, hold, retryAfterMs } = await this.status();
    if (state !== 'open' || this.#policy.isShadowed({ byOperator: hold?.type === 'trip' })) return 0;
    return retryAfterMs ?? Infinity;
  }

  async #askAndRun<T>(fn: Guarded<T>, context: Context, trace: CallTrace | undefined): Promise<T> {
    const askedAt = performance.now();
    const answer = await this.#ask(context.abortSignal, trace);
    return this.#run(fn, context, answer, trace, performance.now() - askedAt);
  }

  #ask(signal: AbortSignal | undefined, trace: CallTrace | undefined): CircuitAnswer | Promise<CircuitAnswer> {
    const { runtime } = this.#policy;
    if (runtime.isOverloaded()) return this.#circuit().local.operatorTrip(false) ?? denial('OVERLOADED');
    const startingUp = runtime.beginCall(this.name);
    let asking = startingUp ? startingUp.then(() => this.#circuit().ask()) : this.#circuit().ask();
    if (signal && asking instanceof Promise) asking = this.#unlessAborted(asking, signal);
    return trace?.watch(asking) ?? asking;
  }

  /** A caller who gives up is answered at once, and a probe granted to it later is given back. */
  #unlessAborted(asking: Promise<CircuitAnswer>, signal: AbortSignal): Promise<CircuitAnswer> {
    return new Promise((resolve, reject) => {
      const stopWatching = onAbort(signal, () => {
        reject(signal.reason);
        asking.then(
          (answer) => this.#circuit().giveBack(answer),
          () => {},
        );
      });
      void asking.then(resolve, reject).then(stopWatching);
    });
  }

  #underHold(ownAnswer: CircuitAnswer): CircuitAnswer {
    const hold = this.#allSubjects?.hold;
    return hold ? this.#circuit().answerUnderHold(hold, ownAnswer) : ownAnswer;
  }

  /** Applies the breaker's hold and `shadow` to the circuit's own answer. Throws unless the call may start. */
  #admit(ownAnswer: CircuitAnswer, signal: AbortSignal | undefined, trace: CallTrace | undefined): CircuitAdmission {
    const answer = this.#underHold(ownAnswer);
    const refusal = isAdmission(answer) ? undefined : answer;
    trace?.decided(answer.degraded, refusal);
    if (refusal) {
      const isShadowed = this.#policy.refuse(this.#subject, refusal);
      if (refusal.code === 'CIRCUIT_OPEN') this.#circuit().countRefusal(isShadowed);
      if (!isShadowed) throw this.#policy.errorFor(refusal);
    }
    if (signal?.aborted) {
      this.#circuit().giveBack(answer);
      throw signal.reason;
    }
    // The circuit does not hear how a shadow call ends, as if it had not run.
    return isAdmission(answer) ? answer : uncountedAdmission(answer.code === 'STORE_UNAVAILABLE');
  }

  #run<T>(
    fn: Guarded<T>,
    context: Context,
    answer: CircuitAnswer,
    trace: CallTrace | undefined,
    waitedMs: number,
  ): Promise<T> {
    const signal = context.abortSignal;
    const admission = this.#admit(answer, signal, trace);
    const isTimed = trace !== undefined || waitedMs > 0 || this.#policy.settings.rules.slowCallMs !== undefined;
    const call =
      signal || isTimed
        ? new AdmittedCall(this.#policy, this.#circuit, admission, trace, waitedMs)
        : this.#sharedCallFor(admission);
    if (signal) call.watch(signal);
    try {
      return Promise.resolve(fn(context)).then(call.returned, call.threw);
    } catch (error) {
      return call.threw(error);
    }
  }

  /** Calls that have no signal and are not timed keep no state of their own, so one object serves them all. */
  #sharedCallFor(admission: CircuitAdmission): AdmittedCall {
    if (this.#sharedCall?.admission !== admission) {
      this.#sharedCall = new AdmittedCall(this.#policy, this.#circuit, admission, undefined);
    }
    return this.#sharedCall;
  }
}

/** A closure in `execute` itself would cost every call an allocation. */
function settleAfter<T>(turnEnded: Promise<void>, result: Promise<T>): Promise<T> {
  return result.finally(() => turnEnded);
}

class BreakerHandle extends CircuitHandle implements Breaker {
  readonly #circuits: Circuits;
  readonly #policy: BreakerPolicy;
  readonly #allSubjects: AllSubjects | undefined;

  constructor(circuits: Circuits, policy: BreakerPolicy) {
    const ownCircuit = circuits.get(policy, undefined);
    super(policy, undefined, () => ownCircuit);
    this.#circuits = circuits;
    this.#policy = policy;
    this.#allSubjects = circuits.allSubjects.get(policy.name);
  }

  for(given: string | number | bigint): BreakerCircuit {
    const policy = this.#policy;
    const subject = checkSubject(given);
    const key = policy.keyOf(subject);
    return new CircuitHandle(policy, subject, () => this.#circuits.get(policy, subject, key), this.#allSubjects);
  }
}

/** The breakers of one client. */
export class Breakers {
  readonly #circuits: Circuits;

  constructor(private readonly runtime: Runtime) {
    this.#circuits = new Circuits(runtime);
    runtime.messages.on('ownCircuit', (message) => this.#hear(message));
    runtime.messages.on('circuit', (message) => this.#hear(message));
    runtime.messages.on('circuit', (message) => this.#backUpIndex(message));
    runtime.messages.on('allSubjects', ({ name, record }) => this.#circuits.allSubjects.get(name)?.hearRecord(record));
    // Messages were missed. The two connections come back in either order, and the read has to follow both.
    runtime.store?.on('up', () => this.#catchUp());
    runtime.store?.on('subscribed', () => this.#catchUp());
  }

  declare(name: string, options: BreakerOptions = {}): Breaker {
    const policy = new SharedPolicy(this.runtime, breakerKind, name, options);
    return this.runtime.registry.declare(policy, () => {
      this.#followHolds(policy);
      return new BreakerHandle(this.#circuits, policy);
    });
  }

  /** Reports the outcomes so far, lists the subjects that they open, and logs the outages. */
  async flush(): Promise<void> {
    await this.#flushCircuits();
    const { scheduler } = this.#circuits;
    await Promise.allSettled([scheduler?.index.flush(), scheduler?.outages.flush()]);
  }

  /** Reports what is pending, and frees running probes, whose outcomes Redis would never hear. */
  async close(): Promise<void> {
    const { scheduler } = this.#circuits;
    if (scheduler === undefined) return;
    scheduler.closing = true;
    // A reply that is on its way may bring more probes.
    await this.#flushCircuits();
    for (const circuit of this.#circuits.retained) {
      for (const probe of [...circuit.cached.probes]) void circuit.releaseProbe(probe);
    }
    await this.#flushCircuits();
    await scheduler.close();
  }

  #flushCircuits(): Promise<unknown> {
    return Promise.all(this.#circuits.retained.map((circuit) => circuit.flush()));
  }

  /** Reads operators' holds before any call needs them, so that they are obeyed while Redis is down too. */
  #followHolds(policy: BreakerPolicy): void {
    const { runtime } = this;
    if (runtime.store === undefined) return;
    const circuits = this.#circuits;
    const allSubjects = new AllSubjects({ runtime, store: runtime.store }, policy.name);
    circuits.allSubjects.set(policy.name, allSubjects);
    void allSubjects.read();
    const ownCircuit = circuits.get(policy, undefined);
    ownCircuit.catchUp();

    const readHold = (subject: string): Promise<unknown> => {
      if (subject === THE_BREAKER) return Promise.all([ownCircuit.preload(), allSubjects.read()]);
      return circuits.get(policy, subject).preload();
    };
    const knownHolds = (): string[] => {
      const held = circuits.retained.filter((circuit) => circuit.policy === policy && circuit.cached.view?.hold);
      return [THE_BREAKER, ...held.flatMap(({ subject }) => subject ?? [])];
    };
    runtime.marks?.watch(policy.id, 'hold', (subjects) => Promise.all(subjects.map(readHold)), knownHolds);
  }

  #catchUp(): void {
    for (const circuit of this.#circuits.retained) circuit.catchUp();
    for (const allSubjects of this.#circuits.allSubjects.values()) void allSubjects.read();
  }

  #hear(message: Message<'circuit'>): void {
    const { name, subject, from, to, cause, generation, hold } = message;
    const circuits = this.#circuits;
    const policy = this.runtime.registry.find<BreakerPolicy>('breaker', name);
    if (policy === undefined) return;
    if (subject === undefined) circuits.allSubjects.get(name)?.hearBreaker(message);
    // Other replicas' subjects cost no memory here, unless an operator holds them.
    const circuit = circuits.peek(policy.keyOf(subject)) ?? (hold && circuits.get(policy, subject));
    if (circuit) circuit.hear(message);
    else circuits.emitter.emit({ name, subject, from, to, cause, degraded: false }, generation);
  }

  /** A client that declares nothing, such as the admin server, indexes every transition that it hears of. */
  #backUpIndex({ name, subject }: Message<'circuit'>): void {
    if (subject === undefined) return;
    const { registry } = this.runtime;
    const policy = registry.find<BreakerPolicy>('breaker', name);
    const isChosen = policy ? Math.random() * policy.replicas < BACKUP_INDEXERS : !registry.isReplica;
    if (isChosen) this.#circuits.scheduler?.index.add(name, subject);
  }
}
