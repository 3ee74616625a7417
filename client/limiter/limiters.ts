import type { Runtime } from '../fleet/runtime.js';
import { SharedPolicy } from '../fleet/shared-policy.js';
import type { Store } from '../redis/store.js';
import { TakeCaches } from './cached/caches.js';
import { LimiterHandle } from './limiter.js';
import { LocalLimiter } from './local/limiter.js';
import { type LimiterPolicy, limiterKind } from './options.js';
import * as script from './script.js';
import type { Limiter, LimiterOptions } from './types.js';
import { WaitQueues } from './wait-queue.js';

/** The limiters of one client. They share one local limiter, so that its memory has one bound. */
export class Limiters {
  readonly #local: LocalLimiter;
  readonly #waitQueues: WaitQueues;
  /** Absent under `redis: 'memory'`, where every take is exact and needs no cache. */
  readonly #caches: TakeCaches | undefined;

  constructor(private readonly runtime: Runtime) {
    const { messages, keys, registry, timers, store } = runtime;
    this.#local = new LocalLimiter(runtime);
    this.#waitQueues = new WaitQueues(timers);
    this.#caches = store && new TakeCaches({ runtime, store }, this.#local);
    // A ban must hold in an outage, and a cleared lockout must not, even where the subject has not called since.
    messages.on('control', ({ name, subject, control, at }) => {
      this.#local.known.hearControl(keys.of('limiter', name, subject), control, at);
    });
    messages.on('reset', ({ name, subject, member, from, at }) => {
      const policy = registry.find<LimiterPolicy>('limiter', name);
      if (policy && from !== runtime.id) this.#local.reset(policy, subject, member, at);
    });
  }

  declare(name: string, options: LimiterOptions): Limiter {
    const policy = new SharedPolicy(this.runtime, limiterKind, name, options);
    return this.runtime.registry.declare(policy, () => {
      const cache = policy.settings.consistency === 'cached' ? this.#caches?.create(policy) : undefined;
      this.#watchControls(policy);
      return new LimiterHandle(policy, this.#local, this.#waitQueues, cache);
    });
  }

  /** Returns the tokens that were taken in advance, and charges what is owed. It never rejects. */
  async flush(): Promise<void> {
    await Promise.all([this.#caches?.flush(), this.#local.debts?.payAll()]);
  }

  close(): Promise<void> {
    this.#waitQueues.close();
    this.#caches?.close();
    return this.flush();
  }

  /** Keeps a copy of the bans and overrides, for an outage. */
  #watchControls(policy: LimiterPolicy): void {
    const { marks, store, keys } = this.runtime;
    const { known } = this.#local;
    const read = async (subject: string): Promise<void> => {
      const [baseKey, { changesHeard }] = [policy.keyOf(subject), known];
      const { after } = await script.control(store as Store, { name: policy.name, subject, baseKey });
      known.noteControl(baseKey, after, { changesHeard, at: 0 });
    };
    const controlled = (): string[] =>
      known.controlledKeys().flatMap((key) => keys.subjectOf(key, 'limiter', policy.name) ?? []);
    marks?.watch(policy.id, 'subject', (subjects) => Promise.all(subjects.map(read)), controlled);
  }
}
