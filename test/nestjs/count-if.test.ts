import { Controller, Get, Headers, Module, UnauthorizedException } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { RateLimit, SwitchgearModule } from 'switchgear/nestjs';
import { expect, onTestFinished, test } from 'vitest';
import { PLATFORMS } from '../../scripts/check-package/consumer/nestjs/app.js';
import { statuses } from '../http/frameworks.js';

test.each(Object.keys(PLATFORMS))('on %s, countIf counts only the logins that fail', async (platform) => {
  @Controller()
  class Logins {
    @Get()
    @RateLimit('logins', { countIf: (_request, response) => response.statusCode === 401 })
    logIn(@Headers('password') password: string) {
      if (password !== 'right') throw new UnauthorizedException();
    }
  }
  const limiters = { logins: { algorithm: 'sliding-log', limit: 2, windowMs: 60_000 } };
  @Module({ imports: [SwitchgearModule.forRoot({ redis: 'memory', limiters })], controllers: [Logins] })
  class App {}

  const app = await NestFactory.create(App, new PLATFORMS[platform](), { logger: false, forceCloseConnections: true });
  onTestFinished(() => app.close());
  await app.listen(0, '127.0.0.1');
  expect(await statuses(3, await app.getUrl(), { password: 'right' })).toEqual([200, 200, 200]);
  expect(await statuses(3, await app.getUrl())).toEqual([401, 401, 429]);
});
