// `@RateLimit`, `@SkipRateLimit` and `globalRateLimit`: which limits apply to a route, and the guard that charges them.

import type { IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import {
  applyDecorators,
  type CanActivate,
  type ExecutionContext,
  HttpException,
  Inject,
  mixin,
  type Provider,
  type Type,
  UseGuards,
} from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { ConfigError } from '../../core/errors.js';
import { checkName } from '../../core/validate.js';
import type { Decision, Limiter } from '../../limiter/types.js';
import { CLIENT_CLOSED_REQUEST } from '../http/answers.js';
import { isForwarded, isGivenUp, whenAnswered } from '../http/node.js';
import {
  type CommonRateLimitOptions,
  headersOf,
  type RequestCharger,
  type Review,
  rateLimiter,
} from '../http/rate-limit.js';
import type { Addressing } from '../http/requests.js';
import { exceptionFor, isGraphql, isNestedField, rawResponse, requestOf, setHeaders } from './exceptions.js';
import { type DeclaredPolicies, POLICIES } from './module.js';

/** What the requests of Express and Fastify have in common. */
export interface HttpRequest {
  readonly ip?: string | undefined;
  readonly headers: IncomingHttpHeaders;
  readonly socket: Socket;
}

/** What Express's response and Fastify's reply have in common. */
export interface HttpResponse {
  readonly statusCode: number;
  getHeader(name: string): number | string | string[] | undefined;
}

/** The options of `@RateLimit`. `subject` defaults to `request.ip`. */
export interface RateLimitOptions<Request = HttpRequest>
  extends Omit<CommonRateLimitOptions<Request, ExecutionContext, HttpResponse>, 'limiter'> {
  /** Called with each refused request. An exception that it throws replaces the standard answer. */
  onRefused?: ((request: Request, context: ExecutionContext, decision: Decision) => unknown) | undefined;
}

/** What one decorator says of a route or controller. Without a `guard` it skips. Without a `name`, it skips all. */
interface Setting {
  name?: string;
  guard?: object;
}

const SETTINGS = 'switchgear:rate-limits';

const settingsOf = (target: object): Setting[] => Reflect.getOwnMetadata(SETTINGS, target) ?? [];

function WithSettings(...settings: Setting[]): ClassDecorator & MethodDecorator {
  return (owner: object, _key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    const target = descriptor?.value ?? owner;
    Reflect.defineMetadata(SETTINGS, [...settingsOf(target), ...settings], target);
  };
}

/** Nearest first: the route, its controller, and the classes that the controller extends. */
function* scopesOf(context: ExecutionContext): Generator<object> {
  yield context.getHandler();
  for (let type = context.getClass(); type !== null; type = Object.getPrototypeOf(type)) yield type;
}

/** Whether a guard charges this route. The nearest scope that limits by `name`, or skips it, decides. */
function applies(guard: object, name: string, context: ExecutionContext): boolean {
  for (const scope of scopesOf(context)) {
    const settings = settingsOf(scope).filter((setting) => (setting.name ?? name) === name);
    if (settings.length > 0) return settings.some((setting) => setting.guard === guard);
  }
  return true;
}

const addressing: Addressing<HttpRequest> = {
  address: (request) => request.ip,
  ignoresForwarding: (request) => isForwarded(request) && request.ip === request.socket.remoteAddress,
  trustSetting: "Express's 'trust proxy' or Fastify's trustProxy",
};

/** A resolver's call always counts: one GraphQL response covers many calls, and its status says nothing of each. */
function reviewWhenAnswered(context: ExecutionContext, review: Review<HttpResponse>): void {
  const raw = isGraphql(context) ? undefined : rawResponse(context);
  if (raw) whenAnswered(raw, () => review(context.switchToHttp().getResponse()));
}

/** Nest builds each guard as the application starts, so an unknown name or a bad option stops the start. */
function guardFor<Request extends HttpRequest>(
  name: string,
  options: RateLimitOptions<Request>,
  { isGlobal }: { isGlobal: boolean },
): Type<CanActivate> {
  checkName(name);
  class RateLimitGuard implements CanActivate {
    readonly #chargeRoute: RequestCharger<Request, ExecutionContext, HttpResponse>;
    /** One GraphQL request can call a resolver many times by aliases, and each call is charged. */
    readonly #chargeField: RequestCharger<Request, ExecutionContext, HttpResponse>;

    constructor(policies: DeclaredPolicies) {
      const limiter = policies.get('limiters', name) as Limiter;
      this.#chargeRoute = rateLimiter({ ...options, limiter }, addressing);
      this.#chargeField = rateLimiter({ ...options, limiter }, addressing, null);
    }

    async canActivate(context: ExecutionContext): Promise<boolean> {
      if (!applies(RateLimitGuard, name, context)) return true;
      if (isGlobal && isGraphql(context) && isNestedField(context)) return true;
      const request = requestOf<Request>(context);
      if (request === undefined) {
        if (isGlobal) return true;
        throw new ConfigError(
          '@RateLimit',
          'is for routes and resolvers served over HTTP: elsewhere, inject the limiter and call it',
        );
      }
      const charge = isGraphql(context) ? this.#chargeField : this.#chargeRoute;
      const rejection = await charge(request, context, (review) => reviewWhenAnswered(context, review));
      setHeaders(context, headersOf(request));
      if (rejection === undefined) {
        const response = rawResponse(context);
        if (response === undefined || !isGivenUp(response)) return true;
        throw new HttpException('The client closed the request.', CLIENT_CLOSED_REQUEST);
      }
      const exception = exceptionFor(rejection.answer, context);
      if (rejection.decision) await options.onRefused?.(request, context, rejection.decision);
      throw exception;
    }
  }
  Inject(POLICIES)(RateLimitGuard, undefined, 0);
  // `mixin` gives it a unique but random name, which Nest would show when SwitchgearModule is missing.
  const guard = mixin(RateLimitGuard);
  return Object.defineProperty(guard, 'name', { value: `@RateLimit('${name}') guard ${guard.name}` });
}

/** Charges each call of a route, controller or resolver to one of the module's `limiters`, and answers 429 when it refuses. */
export function RateLimit<Request extends HttpRequest = HttpRequest>(
  name: string,
  options: RateLimitOptions<Request> = {},
): ClassDecorator & MethodDecorator {
  const guard = guardFor(name, options, { isGlobal: false });
  return applyDecorators(WithSettings({ name, guard }), UseGuards(guard));
}

/** Frees a route or controller from the named limits that are set further out. With no name, it skips them all. */
export function SkipRateLimit(...names: string[]): ClassDecorator & MethodDecorator {
  return names.length === 0 ? WithSettings({}) : WithSettings(...names.map((name) => ({ name: checkName(name) })));
}

/** A provider that puts `@RateLimit(name, options)` on every HTTP route and GraphQL operation of the application. */
export function globalRateLimit<Request extends HttpRequest = HttpRequest>(
  name: string,
  options: RateLimitOptions<Request> = {},
): Provider {
  return { provide: APP_GUARD, useClass: guardFor(name, options, { isGlobal: true }) };
}
