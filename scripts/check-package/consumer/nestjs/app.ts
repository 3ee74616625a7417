// A NestJS application as its users write one.
import {
  type CanActivate,
  Controller,
  type DynamicModule,
  type ExecutionContext,
  Get,
  Header,
  HttpException,
  type MiddlewareConsumer,
  Module,
  Req,
  UseGuards,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { type Breaker, type Bulkhead, CircuitOpenError, type Limiter, type Switchgear, timeout } from 'switchgear';
import {
  decisionOf,
  globalRateLimit,
  type HttpRequest,
  InjectBreaker,
  InjectBulkhead,
  InjectLimiter,
  InjectSwitchgear,
  RateLimit,
  SkipRateLimit,
} from 'switchgear/nestjs';

export const PLATFORMS = { Express: ExpressAdapter, Fastify: FastifyAdapter };
export type Platform = keyof typeof PLATFORMS;

interface SignedIn extends HttpRequest {
  user?: string;
}

class SignIn implements CanActivate {
  canActivate(context: ExecutionContext) {
    const request = context.switchToHttp().getRequest();
    request.user = request.headers['x-user'];
    return true;
  }
}

@Controller('limited')
@RateLimit('api')
class LimitedController {
  constructor(@InjectLimiter('api') private readonly api: Limiter) {}

  @Get()
  plain(@Req() request: HttpRequest) {
    return { remaining: decisionOf(request, this.api)?.remaining };
  }

  @Get('costly')
  @RateLimit('api', { cost: 2 })
  costly() {}

  @Get('paid')
  @RateLimit('api', { plan: async () => 'pro' })
  paid() {}

  @Get('free')
  @SkipRateLimit()
  free() {}

  @Get('by-user')
  @SkipRateLimit('api')
  @RateLimit('user', { subject: (request: SignedIn) => request.user })
  @UseGuards(SignIn)
  byUser() {}

  @Get('own-answer')
  @RateLimit('api', { cost: 4, onRefused: () => Promise.reject(new HttpException('Upgrade', 402)) })
  ownAnswer() {}
}

@Controller('inherited')
@RateLimit('api', { cost: 3 })
class InheritingController extends LimitedController {}

@Controller('work')
export class WorkController {
  /** A report lasts until this settles. */
  reportDone: Promise<unknown> = Promise.resolve();

  constructor(
    @InjectSwitchgear() readonly gear: Switchgear,
    @InjectBreaker('payments') readonly payments: Breaker,
    @InjectBulkhead('reports') readonly reports: Bulkhead,
  ) {}

  @Get('pay')
  @Header('Content-Type', 'text/csv')
  pay() {
    return this.payments.execute(() => Promise.reject(new Error('The provider is down')));
  }

  @Get('report')
  report() {
    return this.reports.execute(async ({ signal }) => {
      await this.reportDone;
      return { aborted: signal.aborted };
    });
  }

  @Get('slow')
  slow() {
    return timeout(1).execute(() => new Promise(() => {}));
  }

  @Get('wrapped')
  wrapped() {
    throw new Error('Connection error.', { cause: new CircuitOpenError('payments') });
  }

  @Get('own-exception')
  ownException() {
    throw new HttpException('Pay later', 402, { cause: new CircuitOpenError('payments') });
  }

  @Get('behind-middleware')
  behindMiddleware() {}
}

@Module({ controllers: [LimitedController, InheritingController, WorkController] })
class ShopModule {
  constructor(@InjectLimiter('user') private readonly user: Limiter) {}

  configure(consumer: MiddlewareConsumer) {
    const limit = (_request: unknown, _response: unknown, next: () => void) =>
      this.user.for('all').execute(() => next());
    consumer.apply(limit).forRoutes('work/behind-middleware');
  }
}

export function createApp(platform: Platform, switchgear: DynamicModule) {
  @Module({ imports: [switchgear, ShopModule], providers: [globalRateLimit('site')] })
  class AppModule {}
  return NestFactory.create(AppModule, new PLATFORMS[platform](), { logger: false, abortOnError: false });
}
