// Tells the application how Redis is doing. An outage is announced once, however many nodes it touches and however
// Redis flaps. Errors that are no outage become warnings.
import { EventEmitter } from 'node:events';
import type { Events } from '../core/events.js';
import { clearTimeout, performance, setTimeout } from '../core/timers.js';
import type { Connection } from './connection.js';
import { isMissingInScript } from './errors.js';
import { checkDurability, findMissingCommands, type UnmetRequirement, unmetRequirement } from './requirements.js';

/** Redis is flapping once it has failed this often, each time within `STABLE_MS` of coming back. */
const FLAPS = 3;
/** The outage of a flapping Redis ends only when it has stayed up for this long. */
const STABLE_MS = 5000;
/** How long the answer to which commands are missing is used, before Redis is asked again. */
const MISSING_COMMANDS_TTL_MS = 60_000;

export interface HealthEvents {
  /** A node takes writes: for the first time, or again after an outage. */
  up: [];
  /** A node has gone down. Unlike the `degraded` event, it comes each time. */
  down: [];
  /** Redis refuses our credentials, or lacks something. `problem` ends a sentence that starts with "Redis". */
  denied: [problem: string];
}

/** Something that can be down: a node, or a Cluster's slot map. */
interface Part {
  readonly name?: string | undefined;
  readonly failure: Error | undefined;
}

export class Health extends EventEmitter<HealthEvents> {
  readonly #down = new Set<Part>();
  /** Until Redis first comes up, or `stopWaiting` is called, being down is not an outage. */
  #starting = true;
  #stopped = false;
  /** When the present outage was announced. */
  #degradedAt: number | undefined;
  #upAt = -Infinity;
  #failuresInARow = 0;
  #stableTimer: NodeJS.Timeout | undefined;
  #missingCommands: { askedAt: number; answer: Promise<UnmetRequirement> } | undefined;

  constructor(private readonly events: Events) {
    super();
  }

  get anyDown(): boolean {
    return this.#down.size > 0;
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#stableTimer);
  }

  // Outages

  markDown(part: Part): void {
    if (this.#stopped || this.#down.has(part)) return;
    if (!this.anyDown) {
      const wasStable = performance.now() - this.#upAt >= STABLE_MS;
      this.#failuresInARow = wasStable ? 1 : this.#failuresInARow + 1;
    }
    clearTimeout(this.#stableTimer);
    this.#down.add(part);
    if (this.#starting) return;
    const reason = String(part.failure?.message);
    this.#announceOutage(part.name ? `${part.name}: ${reason}` : reason);
    this.emit('down');
  }

  /** The part takes writes again, or is no longer needed. */
  markUp(part: Part): void {
    if (this.#stopped) return;
    const wasDown = this.#down.delete(part);
    this.#starting = false;
    this.emit('up');
    if (!wasDown || this.anyDown || this.#degradedAt === undefined) return;
    this.#upAt = performance.now();
    if (this.#failuresInARow < FLAPS) this.#announceRecovery();
    else this.#stableTimer = setTimeout(() => this.#announceRecovery(), STABLE_MS).unref();
  }

  /** The first connection has taken too long, and now counts as an outage. */
  stopWaiting(reason?: string): void {
    this.#starting = false;
    const [part] = this.#down;
    if (part && !this.#stopped) this.#announceOutage(reason ?? String(part.failure?.message));
  }

  #announceOutage(reason: string): void {
    if (this.#degradedAt !== undefined) return;
    this.#degradedAt = performance.now();
    this.events.log('error', { reason }, 'Redis is down: policies follow whenRedisDown');
    this.events.emit('degraded', { reason });
  }

  #announceRecovery(): void {
    const downMs = Math.round(this.#upAt - (this.#degradedAt as number));
    this.#degradedAt = undefined;
    this.events.log('info', { downMs }, 'Redis is back: policies are shared again');
    this.events.emit('recovered', { downMs });
  }

  // Warnings

  /** An error that fails a call without meaning that the node is down. `connection` is the one that it came on. */
  reportCallError(message: string, connection?: Connection): void {
    const unmet = unmetRequirement(message);
    if (unmet) this.#reportUnmet(unmet);
    else if (connection && isMissingInScript(message)) void this.#reportMissingCommands(connection);
    else this.events.warn('REDIS_ERROR', `A call to Redis failed, and followed whenRedisDown: ${message}`);
  }

  reportConnectError(message: string): void {
    const unmet = unmetRequirement(message);
    if (unmet) this.#reportUnmet(unmet);
  }

  /** Redis refuses to subscribe or to publish. */
  reportChannelError(message: string): void {
    this.events.warn('CHANNEL_DENIED', `Redis refuses PUBLISH or SUBSCRIBE, so changes will spread slowly: ${message}`);
  }

  checkDurability({ client }: Connection): void {
    void checkDurability(client, this.events);
  }

  async #reportMissingCommands({ client }: Connection): Promise<void> {
    const now = performance.now();
    if (!this.#missingCommands || now - this.#missingCommands.askedAt > MISSING_COMMANDS_TTL_MS) {
      this.#missingCommands = { askedAt: now, answer: findMissingCommands(client) };
    }
    this.#reportUnmet(await this.#missingCommands.answer);
  }

  #reportUnmet({ code, problem }: UnmetRequirement): void {
    if (this.#stopped) return;
    this.events.warn(code, `Redis ${problem}`);
    this.stopWaiting(`Redis ${problem}`);
    this.emit('denied', problem);
  }
}
