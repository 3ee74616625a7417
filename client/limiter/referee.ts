import type { WhenRedisDown } from '../core/schema.js';
import type { Registration } from '../fleet/registration.js';
import type { Runtime } from '../fleet/runtime.js';
import type { Ask } from './ask.js';
import { toDecision } from './decision.js';
import type { LocalLimits } from './local.js';
import type { LimiterCounter, LimiterSettings } from './options.js';
import type { Outcome } from './outcome.js';
import { type Ticket, Ticketed } from './ticket.js';
import type { Decision } from './types.js';

/** Turns what Redis or the twin answered into one limiter's decisions, and counts them. */
export class Referee {
  constructor(
    private readonly runtime: Runtime,
    private readonly registration: Registration<LimiterSettings, LimiterCounter>,
    private readonly local: LocalLimits,
  ) {}

  get mode(): WhenRedisDown {
    if (this.runtime.store === undefined) return 'local';
    return this.registration.settings.whenRedisDown ?? this.runtime.whenRedisDown;
  }

  fromRedis(ask: Ask, outcome: Outcome): Decision {
    this.local.seen.note(ask, outcome);
    return this.#present(ask, outcome, false, 'redis');
  }

  withoutRedis(ask: Ask): Decision {
    const { mode, runtime } = this;
    const outcome = this.local.take(ask, mode, this.registration, runtime.now());
    return this.#present(ask, outcome, runtime.store !== undefined, mode === 'local' ? 'twin' : undefined);
  }

  /** For the decision that a take ends with: not a peek's, nor those that it waited out. */
  count(decision: Decision, { subject }: Ask): Decision {
    const { allowed, reason, retryAfterMs, degraded } = decision;
    const { counts, name } = this.registration;
    if (degraded) counts.degraded++;
    if (reason === null) {
      counts.allowed++;
      return decision;
    }
    if (allowed) counts.shadowRefused++;
    else counts.refused++;
    const code = reason === 'store-unavailable' ? 'STORE_UNAVAILABLE' : 'RATE_LIMITED';
    this.runtime.events.emit('refused', { kind: 'limiter', name, subject, code, retryAfterMs, shadow: allowed });
    return decision;
  }

  #present(ask: Ask, outcome: Outcome, degraded: boolean, charger: Ticket['heldBy']): Decision {
    const decision = toDecision(outcome, ask, degraded);
    const heldBy = decision.allowed && !ask.peek ? charger : undefined;
    Ticketed.attach(decision, { issuer: this, ask, outcome, heldBy });
    if (this.registration.settings.shadow && outcome.verdict !== 'banned') {
      decision.allowed = true;
      decision.retryAfterMs = 0;
    }
    return decision;
  }
}
