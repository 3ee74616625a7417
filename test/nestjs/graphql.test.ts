import { ApolloDriver } from '@nestjs/apollo';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { GraphQLModule, Mutation, Query, ResolveField, Resolver } from '@nestjs/graphql';
import { CircuitOpenError } from 'switchgear';
import { globalRateLimit, RateLimit, SkipRateLimit, SwitchgearModule } from 'switchgear/nestjs';
import { expect, onTestFinished, test } from 'vitest';

const typeDefs = `
  type Order { total: Int }
  type Query { hello: String, terms: String, pay: String, orders: [Order] }
  type Mutation { logIn: String }
`;
const hourly = (limit: number) => ({ algorithm: 'sliding-log', limit, windowMs: 3_600_000 });

async function start(graphqlOptions = {}) {
  @Resolver('Order')
  class Shop {
    @Query('hello')
    hello() {
      return 'hi';
    }

    @Query('terms')
    @SkipRateLimit()
    terms() {
      return 'No refunds.';
    }

    @Query('pay')
    pay() {
      throw new CircuitOpenError('payments', 2000);
    }

    @Query('orders')
    orders() {
      return [{}, {}, {}, {}];
    }

    @ResolveField('total')
    total() {
      return 7;
    }

    @Mutation('logIn')
    @RateLimit('logins', { countIf: () => false })
    logIn() {
      return 'in';
    }
  }

  @Module({
    imports: [
      SwitchgearModule.forRoot({ redis: 'memory', limiters: { site: hourly(3), logins: hourly(1) } }),
      GraphQLModule.forRoot({
        driver: ApolloDriver,
        typeDefs,
        includeStacktraceInErrorResponses: false,
        ...graphqlOptions,
      }),
    ],
    providers: [Shop, globalRateLimit('site')],
  })
  class App {}

  const app = await NestFactory.create(App, { logger: false, abortOnError: false });
  onTestFinished(() => app.close());
  await app.listen(0, '127.0.0.1');
  const url = `${await app.getUrl()}/graphql`;
  return async (query: string) => {
    const headers = { 'content-type': 'application/json', connection: 'close' };
    const response = await fetch(url, { method: 'POST', headers, body: JSON.stringify({ query }) });
    return { ...(await response.json()), remaining: response.headers.get('x-ratelimit-remaining') };
  };
}

test('a global limit charges each field of a query, unless its resolver skips it', async () => {
  const ask = await start();
  expect(await ask('{ hello }')).toEqual({ data: { hello: 'hi' }, remaining: '2' });
  const { data, errors } = await ask('{ a: hello b: hello c: hello terms }');
  expect(data).toEqual({ a: 'hi', b: 'hi', c: null, terms: 'No refunds.' });
  expect(errors).toMatchObject([
    { path: ['c'], extensions: { code: 'RATE_LIMITED', status: 429, retryAfter: expect.any(Number) } },
  ]);
});

test('@RateLimit on a resolver charges each alias', async () => {
  const { data, errors } = await (await start())('mutation { a: logIn b: logIn }');
  expect([data, errors[0].extensions.code]).toEqual([{ a: 'in', b: null }, 'RATE_LIMITED']);
});

test('countIf refunds no call of a resolver', async () => {
  const ask = await start();
  await ask('mutation { logIn }');
  expect((await ask('mutation { logIn }')).errors[0].extensions.code).toBe('RATE_LIMITED');
});

test('a global limit leaves nested fields alone, even where guards run for them', async () => {
  const ask = await start({ fieldResolverEnhancers: ['guards'] });
  expect(await ask('{ orders { total } }')).toEqual({ data: { orders: Array(4).fill({ total: 7 }) }, remaining: '2' });
});

test('a refusal that a resolver throws gets its code, and names no policy', async () => {
  const { errors } = await (await start())('{ pay }');
  expect(errors[0].extensions).toEqual({ code: 'CIRCUIT_OPEN', status: 503, retryAfter: 2 });
  expect(errors[0].message).not.toContain('payments');
});

test('without an HTTP request, as over WebSocket, a global limit stands aside and @RateLimit fails', async () => {
  const ask = await start({ context: () => ({ req: { connectionParams: {} } }) });
  expect(await ask('{ hello }')).toEqual({ data: { hello: 'hi' }, remaining: null });
  expect((await ask('mutation { logIn }')).errors[0].message).toContain('served over HTTP');
});
