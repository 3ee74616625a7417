import type { OnApplicationShutdown } from '@nestjs/common';
import { Type } from '@sinclair/typebox';
import type { BreakerOptions } from '../../breaker/types.js';
import type { BulkheadOptions } from '../../bulkhead/types.js';
import { ConfigError } from '../../core/errors.js';
import type { SwitchgearOptions } from '../../core/options.js';
import { validate } from '../../core/validate.js';
import { createSwitchgear, type Switchgear } from '../../gear.js';
import type { LimiterOptions } from '../../limiter/types.js';

/** The client's options, and the policies to declare on it, by name. */
export interface SwitchgearModuleOptions extends SwitchgearOptions {
  limiters?: Record<string, LimiterOptions> | undefined;
  breakers?: Record<string, BreakerOptions> | undefined;
  bulkheads?: Record<string, BulkheadOptions> | undefined;
}

export const KINDS = ['limiters', 'breakers', 'bulkheads'] as const;
export type Kind = (typeof KINDS)[number];

/** The injection token of the application's `Declarations`. */
export const DECLARATIONS = 'SwitchgearModule';

const ByName = Type.Optional(Type.Object({}));
export const ModuleOptionsSchema = Type.Object({ limiters: ByName, breakers: ByName, bulkheads: ByName });

function declareEach<Options, Handle>(
  kind: Kind,
  byName: Record<string, Options> | undefined,
  declare: (name: string, options: Options) => Handle,
): Map<string, Handle> {
  const handles = new Map<string, Handle>();
  for (const [name, options] of Object.entries(byName ?? {})) {
    try {
      handles.set(name, declare(name, options));
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      throw new ConfigError(`${kind}.${name}.${error.field}`, error.message.slice(error.field.length + 1));
    }
  }
  return handles;
}

export function createClient(options: SwitchgearModuleOptions): Switchgear {
  validate(ModuleOptionsSchema, options);
  const { limiters, breakers, bulkheads, ...clientOptions } = options;
  return createSwitchgear(clientOptions);
}

/** The policies that the module's options declare on an application's client. It closes that client at shutdown. */
export class Declarations implements OnApplicationShutdown {
  readonly #gear: Switchgear;
  readonly #policies: Record<Kind, Map<string, unknown>>;

  constructor(gear: Switchgear, { limiters, breakers, bulkheads }: SwitchgearModuleOptions) {
    this.#gear = gear;
    try {
      this.#policies = {
        limiters: declareEach('limiters', limiters, gear.limiter),
        breakers: declareEach('breakers', breakers, gear.breaker),
        bulkheads: declareEach('bulkheads', bulkheads, gear.bulkhead),
      };
    } catch (error) {
      void gear.close();
      throw error;
    }
  }

  policy(kind: Kind, name: string): unknown {
    const declared = this.#policies[kind];
    if (declared.has(name)) return declared.get(name);
    const names = [...declared.keys()].join(', ') || 'none';
    throw new ConfigError(`${kind}.${name}`, `is not declared in SwitchgearModule (declared: ${names})`);
  }

  /** Nest's last hook. The HTTP server has closed by now, so no request loses its permit. */
  onApplicationShutdown(): Promise<void> {
    return this.#gear.close();
  }
}
