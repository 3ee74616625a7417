// What is published on node:diagnostics_channel. docs/monitoring.md promises these names and fields.
import { channel } from 'node:diagnostics_channel';
import { isRefusal } from '../core/errors.js';
import type { PolicyKind } from '../core/events.js';
import { performance } from '../core/timers.js';
import type { Denial, SharedPolicy, SharedSettings } from './shared-policy.js';

/** Which policy a message is about. */
interface PolicyMessage {
  /** Differs for each client in a process. */
  clientId: string;
  namespace: string;
  kind: PolicyKind;
  name: string;
  subject: string | undefined;
}

/** On `switchgear:decision`: a limiter, breaker or bulkhead has answered a call. */
export interface DecisionMessage extends PolicyMessage {
  /** `'abandoned'`: the call ended with no answer, as when its signal aborts. */
  outcome: 'allowed' | 'refused' | 'shadow_refused' | 'abandoned';
  /** The `code` of a refusal's error. */
  code: string | undefined;
  retryAfterMs: number | null;
  degraded: boolean;
  /** When the caller asked, on `performance.now()`. */
  startedAt: number;
  /** How long the caller waited in all, and how much of that was in a queue. */
  durationMs: number;
  queuedMs: number;
}

/** On `switchgear:call`: a call that a breaker or bulkhead let through has ended. */
export interface CallMessage extends PolicyMessage {
  /** How a breaker judged the call. */
  outcome: 'success' | 'failure' | 'ignore' | undefined;
  durationMs: number;
}

export const decisions = channel('switchgear:decision');
export const calls = channel('switchgear:call');

type Traced = Pick<SharedPolicy<SharedSettings, never>, 'runtime' | 'name' | 'isShadowed'> & {
  kind: { name: PolicyKind };
};

/** Gives nothing while nobody listens, so that a call then pays for no clock and no object. */
export function traceCall(policy: Traced, subject: string | undefined): CallTrace | undefined {
  return decisions.hasSubscribers || calls.hasSubscribers ? new CallTrace(policy, subject) : undefined;
}

/** Times one call through one policy. A decision is published in the caller's async context. */
export class CallTrace {
  /** Set by `decideLater`. It may be called from any context, and only its first call counts. */
  settle: ((denial?: Denial) => void) | undefined;

  readonly #startedAt = performance.now();
  #queuedAt: number | undefined;
  #answeredAt: number | undefined;
  #running = false;

  constructor(
    private readonly policy: Traced,
    private readonly subject: string | undefined,
  ) {}

  queued(): void {
    this.#queuedAt ??= performance.now();
  }

  /** `runs` is whether the call goes ahead, which under `shadow` it does in spite of a denial. */
  decided(degraded: boolean, denial: Denial | undefined, runs = !denial || this.policy.isShadowed(denial)): void {
    this.#running = runs;
    this.#publishDecision(outcomeOf(denial, runs), degraded, denial);
  }

  /** A shadow bulkhead starts a call at once, and learns only later what would have become of it. */
  decideLater(request: { readonly degraded: boolean }): void {
    this.#running = true;
    this.#queuedAt = undefined;
    this.#answeredAt = performance.now();
    void new Promise<Denial | undefined>((resolve) => {
      this.settle = resolve;
    }).then((denial) => this.#publishDecision(outcomeOf(denial, true), request.degraded, denial));
  }

  /** The call threw before the policy had decided. */
  failed(error: unknown): void {
    // An abort's reason may be another policy's refusal.
    const overloaded = isRefusal(error) && error.code === 'OVERLOADED' && error.policy === this.policy.name;
    this.#publishDecision(overloaded ? 'refused' : 'abandoned', false, overloaded ? error : undefined);
  }

  /** Calls `failed` if the wait for an answer rejects. */
  watch<Answer>(answer: Answer): Answer {
    if (answer instanceof Promise) answer.catch((error) => this.failed(error));
    return answer;
  }

  /** `watch`, for a question that may also throw at once. */
  ask<Answer>(question: () => Answer): Answer {
    try {
      return this.watch(question());
    } catch (error) {
      this.failed(error);
      throw error;
    }
  }

  ended(outcome?: CallMessage['outcome']): void {
    if (!this.#running) return;
    this.#running = false;
    const { policy, subject } = this;
    const message: CallMessage = {
      clientId: policy.runtime.id,
      namespace: policy.runtime.namespace,
      kind: policy.kind.name,
      name: policy.name,
      subject,
      outcome,
      durationMs: performance.now() - (this.#answeredAt as number),
    };
    calls.publish(message);
  }

  #publishDecision(
    outcome: DecisionMessage['outcome'],
    degraded: boolean,
    denial: { code: string; retryAfterMs: number | null } | undefined,
  ): void {
    this.#answeredAt ??= performance.now();
    const { policy, subject } = this;
    const message: DecisionMessage = {
      clientId: policy.runtime.id,
      namespace: policy.runtime.namespace,
      kind: policy.kind.name,
      name: policy.name,
      subject,
      outcome,
      code: denial?.code,
      retryAfterMs: denial?.retryAfterMs ?? null,
      degraded,
      startedAt: this.#startedAt,
      durationMs: this.#answeredAt - this.#startedAt,
      queuedMs: this.#answeredAt - (this.#queuedAt ?? this.#answeredAt),
    };
    decisions.publish(message);
  }
}

function outcomeOf(denial: Denial | undefined, runs: boolean): DecisionMessage['outcome'] {
  if (denial === undefined) return 'allowed';
  return runs ? 'shadow_refused' : 'refused';
}
