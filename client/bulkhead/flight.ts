import type { Call, Values } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Address } from './declared.js';
import type { Exchange } from './exchange.js';
import { type BulkheadSettings, queueSize } from './options.js';

interface FlightHost {
  board(flight: Flight): Exchange;
  onReply(flight: Flight, values: Values, now: number): void;
  onFailure(flight: Flight, error: Error): void;
}

/** Settings belong to one client's declaration, and are replaced rather than changed. */
const specs = new WeakMap<BulkheadSettings, string>();

/** A call given to the store. It is filled only as it leaves, so that it takes in everything up to then. */
export class Flight implements Call {
  readonly script = scripts.bulkheadSync;
  readonly keys: readonly string[];
  exchange: Exchange | undefined;
  landed = false;
  /** Called once this flight and all before it have landed. */
  onSynced: (() => void) | undefined;

  constructor(
    private readonly address: Address,
    private readonly host: FlightHost,
  ) {
    this.keys = [address.key];
  }

  get spec(): string {
    const { runtime, registration } = this.address;
    const { settings } = registration;
    let spec = specs.get(settings);
    if (spec === undefined) {
      const { maxConcurrent, leaseMs } = settings;
      spec = JSON.stringify({ replica: runtime.id, maxConcurrent, maxQueue: queueSize(settings), leaseMs });
      specs.set(settings, spec);
    }
    return spec;
  }

  get args(): string {
    this.exchange ??= this.host.board(this);
    return this.exchange.args;
  }

  resolve(values: Values, now: number): void {
    this.host.onReply(this, values, now);
  }

  reject(error: Error): void {
    this.host.onFailure(this, error);
  }
}
