// `SwitchgearModule`: one client for the application, the policies declared on it, and the decorators that inject them.

import type { DynamicModule, FactoryProvider, ModuleMetadata, OnApplicationShutdown } from '@nestjs/common';
import { Inject } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import { Type } from '@sinclair/typebox';
import type { BreakerOptions } from '../../breaker/types.js';
import type { BulkheadOptions } from '../../bulkhead/types.js';
import { ConfigError } from '../../core/errors.js';
import { CallbackSchema, Strict, type SwitchgearOptions } from '../../core/options.js';
import { checkName, checkWithin, validate } from '../../core/validate.js';
import { createSwitchgear, type Switchgear } from '../../gear.js';
import type { LimiterOptions } from '../../limiter/types.js';
import { RefusalFilter } from './exceptions.js';

type Injection = PropertyDecorator & ParameterDecorator;

/** The client's injection token. Tokens are text, so that Nest's errors show them, and copies of this module agree. */
export const SWITCHGEAR = 'Switchgear';

/** The injection token of a limiter. */
export const limiterToken = (name: string): string => `Switchgear limiter ${checkName(name)}`;
/** The injection token of a breaker. */
export const breakerToken = (name: string): string => `Switchgear breaker ${checkName(name)}`;
/** The injection token of a bulkhead. */
export const bulkheadToken = (name: string): string => `Switchgear bulkhead ${checkName(name)}`;

/** Injects the client. */
export const InjectSwitchgear = (): Injection => Inject(SWITCHGEAR);
/** Injects one of the module's `limiters`. */
export const InjectLimiter = (name: string): Injection => Inject(limiterToken(name));
/** Injects one of the module's `breakers`. */
export const InjectBreaker = (name: string): Injection => Inject(breakerToken(name));
/** Injects one of the module's `bulkheads`. */
export const InjectBulkhead = (name: string): Injection => Inject(bulkheadToken(name));

/** The client's options, and the policies to declare on it, by name. */
export interface SwitchgearModuleOptions extends SwitchgearOptions {
  limiters?: Record<string, LimiterOptions> | undefined;
  breakers?: Record<string, BreakerOptions> | undefined;
  bulkheads?: Record<string, BulkheadOptions> | undefined;
}

const KINDS = ['limiters', 'breakers', 'bulkheads'] as const;
type Kind = (typeof KINDS)[number];

/** The injection token of the application's `DeclaredPolicies`. */
export const POLICIES = 'SwitchgearModule';

const ByName = Type.Optional(Type.Object({}));
const ModuleOptionsSchema = Type.Object({ limiters: ByName, breakers: ByName, bulkheads: ByName });

function declareEach<Options, Handle>(
  kind: Kind,
  byName: Record<string, Options> | undefined,
  declare: (name: string, options: Options) => Handle,
): Map<string, Handle> {
  const handles = new Map<string, Handle>();
  for (const [name, options] of Object.entries(byName ?? {})) {
    const handle = checkWithin(`${kind}.${name}`, () => declare(name, options));
    handles.set(name, handle);
  }
  return handles;
}

function createClient(options: SwitchgearModuleOptions): Switchgear {
  validate(ModuleOptionsSchema, options);
  const { limiters, breakers, bulkheads, ...clientOptions } = options;
  return createSwitchgear(clientOptions);
}

/** The policies that the module's options declare on an application's client. It closes that client at shutdown. */
export class DeclaredPolicies implements OnApplicationShutdown {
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

  get(kind: Kind, name: string): unknown {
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

/** The options of `SwitchgearModule.forRootAsync`. */
export interface SwitchgearModuleAsyncOptions {
  imports?: ModuleMetadata['imports'];
  inject?: FactoryProvider['inject'];
  useFactory: FactoryProvider<SwitchgearModuleOptions>['useFactory'];
  /** The policies that can be injected. Nest must know every token before it runs a factory. */
  names?: { [K in Kind]?: readonly string[] | undefined } | undefined;
}

const OPTIONS = 'SwitchgearModule options';
const FILTER = 'SwitchgearModule filter';
const TOKEN_OF = { limiters: limiterToken, breakers: breakerToken, bulkheads: bulkheadToken };

const Names = Type.Optional(Type.Array(Type.String()));
const AsyncOptionsSchema = Strict({
  imports: Type.Optional(Type.Array(Type.Unknown())),
  inject: Type.Optional(Type.Array(Type.Unknown())),
  useFactory: CallbackSchema,
  names: Type.Optional(Strict({ limiters: Names, breakers: Names, bulkheads: Names })),
});

/** Gives every module of an application one client and its policies. Import it once, in the root module. */
// biome-ignore lint/complexity/noStaticOnlyClass: Nest knows a module by its class.
export class SwitchgearModule {
  static forRoot(options: SwitchgearModuleOptions): DynamicModule {
    validate(ModuleOptionsSchema, options);
    const names = Object.fromEntries(KINDS.map((kind) => [kind, Object.keys(options[kind] ?? {})]));
    return SwitchgearModule.forRootAsync({ useFactory: () => options, names });
  }

  static forRootAsync(options: SwitchgearModuleAsyncOptions): DynamicModule {
    validate(AsyncOptionsSchema, options);
    const { imports = [], inject = [], useFactory, names = {} } = options;
    const exported: FactoryProvider[] = [
      { provide: SWITCHGEAR, inject: [OPTIONS], useFactory: createClient },
      {
        provide: POLICIES,
        inject: [SWITCHGEAR, OPTIONS],
        useFactory: (gear, declared) => new DeclaredPolicies(gear, declared),
      },
      ...KINDS.flatMap((kind) =>
        (names[kind] ?? []).map((name) => ({
          provide: TOKEN_OF[kind](name),
          inject: [POLICIES],
          useFactory: (policies: DeclaredPolicies) => policies.get(kind, name),
        })),
      ),
    ];
    // Nest tries the filter that was added last first. This one is added before any `APP_FILTER`, so it is tried last.
    const filter: FactoryProvider = {
      provide: FILTER,
      inject: [ApplicationConfig, HttpAdapterHost],
      useFactory: (config: ApplicationConfig, host: HttpAdapterHost) => {
        const refusals = new RefusalFilter(host);
        config.addGlobalFilter(refusals);
        return refusals;
      },
    };
    return {
      module: SwitchgearModule,
      global: true,
      imports,
      providers: [{ provide: OPTIONS, inject, useFactory }, ...exported, filter],
      exports: exported.map(({ provide }) => provide),
    };
  }
}
