// The sections of a policy file: what an entry of each may hold, and what it becomes on a client.
// A new section needs a line in `Policies`, `SECTIONS`, `Declared` and `declarePolicies`.
import { type TSchema, Type } from '@sinclair/typebox';
import ipaddr from 'ipaddr.js';
import { breakerKind } from '../../client/breaker/options.js';
import { bulkheadKind } from '../../client/bulkhead/options.js';
import { ConfigError } from '../../client/core/errors.js';
import { RuleName, Strict } from '../../client/core/options.js';
import { checkName, validate } from '../../client/core/validate.js';
import type {
  Breaker,
  BreakerOptions,
  Bulkhead,
  BulkheadOptions,
  Limiter,
  LimiterOptions,
  Switchgear,
} from '../../client/index.js';
import { type UpstreamOptions, UpstreamOptionsSchema } from '../../client/integrations/upstream/options.js';
import { type StreamingUpstream, streamingUpstream } from '../../client/integrations/upstream/streaming.js';
import { limiterKind } from '../../client/limiter/options.js';
import { RetrySchema } from '../../client/policies/retry.js';
import { jsonSchemaOf, suggestion } from './values.js';

/** A rate limit that a gateway asks about, at the sidecar's `/checks/<name>`. */
export interface CheckOptions {
  /** The name of a limiter in the same file. */
  limiter: string;
  /** Whose usage a request counts against: the value of a header, or the client's address. */
  subject: { header: string } | 'address';
  /** The member of the subject that `perMember` rules count. */
  member?: { header: string } | 'address' | undefined;
  /** The addresses and ranges whose `X-Forwarded-For` is believed. Default: none. */
  trustedProxies?: string[] | undefined;
  /** 403 sends every refusal with that status, which nginx needs. Default 429. */
  refusalStatus?: 403 | 429 | undefined;
}

/** A dependency that the sidecar proxies, at `/upstreams/<name>`. Without `url`, these are the options of `upstream`. */
export interface ProxyOptions extends UpstreamOptions {
  /** The origin, and any base path, that requests are sent to. */
  url: string;
}

/** A policy file's sections. One that the file leaves out is empty. */
export interface Policies {
  limiters: Record<string, LimiterOptions>;
  breakers: Record<string, BreakerOptions>;
  bulkheads: Record<string, BulkheadOptions>;
  upstreams: Record<string, ProxyOptions>;
  checks: Record<string, CheckOptions>;
}

const HeaderName = Type.String({ pattern: "^[\\w!#$%&'*+.^`|~-]+$" });
const SubjectSource = Type.Union([Type.Literal('address'), Strict({ header: HeaderName })]);

const CheckSchema = Strict({
  limiter: Type.String(),
  subject: SubjectSource,
  member: Type.Optional(SubjectSource),
  trustedProxies: Type.Optional(Type.Array(Type.String())),
  refusalStatus: Type.Optional(Type.Union([Type.Literal(403), Type.Literal(429)])),
} satisfies Record<keyof CheckOptions, TSchema>);

const ProxySchema = Strict({
  url: Type.String(),
  ...UpstreamOptionsSchema.properties,
  // A budget is a policy object, which a file cannot hold.
  retry: Type.Optional(Type.Union([Type.Omit(RetrySchema, ['budget']), Type.Literal(false)])),
});

/** The schema of one entry, by section. */
export const SECTIONS = {
  limiters: limiterKind.schema,
  breakers: breakerKind.schema,
  bulkheads: bulkheadKind.schema,
  upstreams: ProxySchema,
  checks: CheckSchema,
} satisfies Record<keyof Policies, TSchema | undefined>;

export const FileSchema = Strict(
  Object.fromEntries(
    Object.entries(SECTIONS).map(([section, entry]) => [
      section,
      Type.Optional(Type.Record(RuleName, entry as TSchema)),
    ]),
  ),
);

/** For editors. */
export const policyFileSchema = (): object => jsonSchemaOf(FileSchema);

export type AddressRange = ReturnType<typeof ipaddr.parseCIDR>;

export interface Check extends Omit<CheckOptions, 'limiter' | 'trustedProxies'> {
  limiter: Limiter;
  trustedProxies: AddressRange[];
}

export interface Upstream extends StreamingUpstream {
  url: URL;
}

/** A file's entries as they run, by name. An upstream's limiter, breaker and bulkhead are listed with the others. */
export interface Declared {
  limiters: Map<string, Limiter>;
  breakers: Map<string, Breaker>;
  bulkheads: Map<string, Bulkhead>;
  upstreams: Map<string, Upstream>;
  checks: Map<string, Check>;
}

/** Throws a `ConfigError` whose field is a path from the top of the file. */
export function declarePolicies(gear: Switchgear, policies: Policies): Declared {
  const limiters = declareEach('limiters', policies.limiters, gear.limiter);
  const breakers = declareEach('breakers', policies.breakers, gear.breaker);
  const bulkheads = declareEach('bulkheads', policies.bulkheads, gear.bulkhead);
  const upstreams = declareEach('upstreams', policies.upstreams, (name, options) =>
    declareUpstream(gear, name, options),
  );
  // The same options give the same handle, so these are the upstream's own policies.
  for (const [name, { settings }] of upstreams) {
    if (settings.limiter) limiters.set(name, gear.limiter(name, settings.limiter));
    if (settings.breaker) breakers.set(name, gear.breaker(name, settings.breaker));
    if (settings.bulkhead) bulkheads.set(name, gear.bulkhead(name, settings.bulkhead));
  }
  const checks = declareEach('checks', policies.checks, (name, options) => declareCheck(name, options, limiters));
  return { limiters, breakers, bulkheads, upstreams, checks };
}

function declareEach<Options, Entry>(
  section: keyof Policies,
  entries: Record<string, Options>,
  declare: (name: string, options: Options) => Entry,
): Map<string, Entry> {
  const declared = new Map<string, Entry>();
  for (const [name, options] of Object.entries(entries)) {
    try {
      declared.set(name, declare(name, options));
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      throw new ConfigError(`${section}.${name}.${error.field}`, error.message.slice(error.field.length + 1));
    }
  }
  return declared;
}

function declareUpstream(gear: Switchgear, name: string, { url, ...options }: ProxyOptions): Upstream {
  return { url: baseUrlOf(url), ...streamingUpstream(gear, name, options) };
}

/** An error never repeats the URL, which may hold a secret. */
function baseUrlOf(text = ''): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new ConfigError('url', 'must be a URL that starts with http:// or https://');
  }
  if (url.username || url.password) throw new ConfigError('url', 'cannot hold a password: callers send Authorization');
  if (url.search || url.hash) throw new ConfigError('url', 'cannot have a query or a fragment: callers send their own');
  return url;
}

function declareCheck(name: string, options: CheckOptions, limiters: Declared['limiters']): Check {
  checkName(name);
  const { trustedProxies = [], member } = validate(CheckSchema, options);
  const limiter = limiters.get(options.limiter);
  if (limiter === undefined) {
    throw new ConfigError(
      'limiter',
      `is not a limiter of this file${suggestion(options.limiter, [...limiters.keys()])}`,
    );
  }
  // This throws if the limiter needs a member and the check has none, or the other way round.
  limiter.for('subject', { member: member && 'member' });
  return { ...options, limiter, trustedProxies: trustedProxies.map(rangeOf) };
}

function rangeOf(text: string): AddressRange {
  const [address = '', bits] = text.trim().split('/');
  const isIPv4 = ipaddr.IPv4.isValidFourPartDecimal(address);
  const range = `${address}/${bits ?? (isIPv4 ? 32 : 128)}`;
  if ((isIPv4 ? ipaddr.IPv4 : ipaddr.IPv6).isValidCIDR(range)) return ipaddr.parseCIDR(range);
  throw new ConfigError('trustedProxies', 'must be a list of addresses and ranges, such as [127.0.0.1, 10.0.0.0/8]');
}
