// The names of the keys that the whole fleet shares, and what each holds.
import type { PolicyKind } from '../core/events.js';
import { encode, type Keys } from '../redis/keys.js';

/** What the fleet keeps a register of. A named pipeline has counters, and no shared state. */
export type RegisteredKind = PolicyKind | 'pipeline';

/** How a policy is named in the fleet's indexes. */
export function policyId(kind: RegisteredKind, name: string): string {
  return `${kind}:${encode(name)}`;
}

/** The fleet's own keys. They share one slot, so one script may touch any of them. */
export class FleetKeys {
  /** Hash: `id` of this data set, `membership` counter, patch `revision`, and more: see docs/internals/storage.md. */
  readonly meta: string;
  /** Sorted set: replica id, by when its heartbeat lapses. */
  readonly replicas: string;
  /** Hash: replica id to its `Profile`. */
  readonly profiles: string;
  /** Sorted set: the id of a replica that went silent without leaving, by when its heartbeat lapsed. */
  readonly vanished: string;
  /** Hash: such a replica's id to its last `Profile`. */
  readonly vanishedProfiles: string;
  /** Hash: replica id to its policy ids. They outlast its declarations if it vanishes. */
  readonly manifests: string;
  /** Sorted set in lexical order: every policy id. */
  readonly names: string;
  /** Sorted set: policy id, by when a replica last registered it. */
  readonly seen: string;
  /** Sorted set in lexical order: `<policy id>:<what>[:<encoded subject>]` for everything an operator has set. */
  readonly marks: string;
  /** Sorted set: the marks that lapse, by when. */
  readonly markExpiry: string;
  /** Hash: policy id to its `Patch`. */
  readonly patches: string;

  constructor(private readonly keys: Keys) {
    this.meta = keys.fleet('meta');
    this.replicas = keys.fleet('replicas');
    this.profiles = keys.fleet('profiles');
    this.vanished = keys.fleet('vanished');
    this.vanishedProfiles = keys.fleet('vanished-profiles');
    this.manifests = keys.fleet('manifests');
    this.names = keys.fleet('names');
    this.seen = keys.fleet('seen');
    this.marks = keys.fleet('marks');
    this.markExpiry = keys.fleet('mark-expiry');
    this.patches = keys.fleet('patches');
  }

  /** Hash: replica id to the options it declares, as JSON. */
  declarations(policy: string): string {
    return this.keys.fleet(`${policy}:declarations`);
  }

  /** Hash: counter name to the fleet's total. */
  counters(policy: string): string {
    return this.keys.fleet(`${policy}:counters`);
  }

  /** Lists: the policy's counts for each step of the last minutes, and for each minute of the last day. */
  traffic(policy: string): [recent: string, day: string] {
    return [this.keys.fleet(`${policy}:traffic`), this.keys.fleet(`${policy}:traffic-day`)];
  }

  /** Sorted set: a limiter's heaviest subjects for one outcome and period. */
  top(policy: string, outcome: string, period: number): string {
    return this.keys.fleet(`${policy}:top:${outcome}:${period}`);
  }

  /** Hash: replica id to the subjects of a bulkhead that it has calls for. */
  busy(policy: string): string {
    return this.keys.fleet(`${policy}:busy`);
  }

  /** Sorted set: replica id, by when its entry in `busy` lapses. */
  busyExpiry(policy: string): string {
    return this.keys.fleet(`${policy}:busy-expiry`);
  }
}
