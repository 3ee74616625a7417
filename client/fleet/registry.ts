import { ConfigError } from '../core/errors.js';
import type { Events } from '../core/events.js';
import { checkName } from '../core/validate.js';
import { fieldsInForce, type Patch, parsePatch } from './patch.js';
import { type Kind, Registration } from './registration.js';

const MAX_POLICIES = 10_000;

/** The policies this client has declared, and the patches that apply to them. */
export class Registry {
  readonly registrations: Registration[] = [];
  onDeclare: ((registration: Registration) => void) | undefined;
  readonly #declared = new Map<string, { registration: Registration; handle: unknown }>();
  /** Every patch in the namespace, so that a policy declared later has its own from its first call. */
  readonly #patches = new Map<string, Patch>();

  constructor(
    private readonly events: Events,
    private readonly now: () => number,
  ) {}

  /** Declaring the same name with the same options again gives the first handle. */
  declare<Settings, Counter extends string, Handle>(
    kind: Kind<Settings, Counter>,
    name: string,
    options: object,
    build: (registration: Registration<Settings, Counter>) => Handle,
  ): Handle {
    const registration = new Registration(kind, checkName(name), options);
    const earlier = this.#declared.get(registration.id);
    if (earlier?.registration.declaration === registration.declaration) return earlier.handle as Handle;
    if (earlier) {
      throw new ConfigError('name', `${JSON.stringify(name)} is already a ${kind.name} with other options`);
    }
    if (this.#declared.size >= MAX_POLICIES) {
      throw new ConfigError('name', `is one more than the ${MAX_POLICIES} policies a client may declare: use subjects`);
    }
    this.#applyPatch(registration);
    const handle = build(registration);
    this.#declared.set(registration.id, { registration, handle });
    this.registrations.push(registration);
    this.onDeclare?.(registration);
    return handle;
  }

  /** Takes the patches as stored, by policy id. */
  setPatches(texts: ReadonlyMap<string, string>): void {
    this.#patches.clear();
    for (const [id, text] of texts) {
      const patch = parsePatch(text);
      if (patch) this.#patches.set(id, patch);
      else this.events.warn('PATCH_IGNORED', `The patch stored for ${JSON.stringify(id)} cannot be read: clear it`);
    }
    for (const registration of this.registrations) this.#applyPatch(registration);
  }

  /** Lets the fields whose time is up lapse. It needs no Redis, so they lapse during an outage too. */
  expirePatches(): void {
    for (const id of this.#patches.keys()) {
      const declared = this.#declared.get(id);
      if (declared) this.#applyPatch(declared.registration);
    }
  }

  #applyPatch(registration: Registration): void {
    const patch = this.#patches.get(registration.id);
    registration.applyPatch(patch ? fieldsInForce(patch, this.now()) : [], this.events);
  }
}
