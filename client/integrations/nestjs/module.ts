import type { DynamicModule, FactoryProvider, ModuleMetadata } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import { Type } from '@sinclair/typebox';
import { Strict } from '../../core/options.js';
import { validate } from '../../core/validate.js';
import { CallbackSchema } from '../../policies/recovery.js';
import {
  createClient,
  DECLARATIONS,
  Declarations,
  KINDS,
  type Kind,
  ModuleOptionsSchema,
  type SwitchgearModuleOptions,
} from './declarations.js';
import { RefusalFilter } from './exceptions.js';
import { breakerToken, bulkheadToken, limiterToken, SWITCHGEAR } from './inject.js';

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

function fromDeclarations(provide: string, useFactory: (declarations: Declarations) => unknown): FactoryProvider {
  return { provide, useFactory, inject: [DECLARATIONS] };
}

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
        provide: DECLARATIONS,
        inject: [SWITCHGEAR, OPTIONS],
        useFactory: (gear, declared) => new Declarations(gear, declared),
      },
      ...KINDS.flatMap((kind) =>
        (names[kind] ?? []).map((name) =>
          fromDeclarations(TOKEN_OF[kind](name), (declarations) => declarations.policy(kind, name)),
        ),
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
