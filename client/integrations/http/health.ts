// `healthChecks` in no framework's terms: the answers to liveness and readiness probes.

import { Type } from '@sinclair/typebox';
import { ConfigError, TimeoutError } from '../../core/errors.js';
import { CallbackSchema, Duration, Strict } from '../../core/options.js';
import type { Guarded, Policy } from '../../core/policy.js';
import { discard, isResponse } from '../../core/responses.js';
import { MAX_TIMER_MS, validate } from '../../core/validate.js';
import { timeout } from '../../policies/timeout.js';
import type { HttpAnswer } from './answers.js';

/** Asks whether a dependency is usable. It fails by throwing, or by giving `false` or a `Response` that is not 2xx. */
export type HealthCheck = Guarded<unknown>;

/** The options of `healthChecks`. */
export interface HealthOptions {
  /** Checks whose failure makes readiness a 503, by name. */
  required?: Record<string, HealthCheck> | undefined;
  /** Checks whose failure is only reported, by name. */
  optional?: Record<string, HealthCheck> | undefined;
  /** How long each check may take. Default 800, which is below Kubernetes' probe timeout of 1 s. */
  timeoutMs?: number | undefined;
  /** Default `/healthz`. */
  livenessPath?: string | undefined;
  /** Default `/readyz`. */
  readinessPath?: string | undefined;
  /** Called with each failed check's error, which the response leaves out. */
  onFailure?: ((name: string, error: unknown) => unknown) | undefined;
}

/** The body of a readiness response. */
export interface Readiness {
  /** `'degraded'` when only optional checks failed, `'down'` when a required one did. */
  status: 'ok' | 'degraded' | 'down';
  checks: Record<string, { status: 'ok' | 'failed' | 'timeout'; required: boolean; durationMs: number }>;
}

type Probe = () => Promise<HttpAnswer>;

const Checks = Type.Optional(Type.Object({}));
const Path = Type.Optional(Type.String({ pattern: '^/[\\w./~-]*$' }));
const OptionsSchema = Strict({
  required: Checks,
  optional: Checks,
  timeoutMs: Type.Optional(Duration(1, MAX_TIMER_MS)),
  livenessPath: Path,
  readinessPath: Path,
  onFailure: Type.Optional(CallbackSchema),
});

/** The liveness and readiness probes, by path. */
export function healthProbes(options: HealthOptions): Map<string, Probe> {
  validate(OptionsSchema, options);
  const { livenessPath = '/healthz', readinessPath = '/readyz', timeoutMs = 800, onFailure } = options;
  if (livenessPath === readinessPath) throw new ConfigError('readinessPath', 'must differ from livenessPath');
  const checks = listChecks(options);
  const limit = timeout(timeoutMs);

  // The route is open to all, so requests that overlap share one run and cannot multiply load on a dependency.
  let running: Promise<HttpAnswer> | undefined;
  const ready: Probe = () => {
    running ??= readiness(checks, limit, onFailure)
      .then((report) => probeAnswer(report.status === 'down' ? 503 : 200, report))
      .finally(() => {
        running = undefined;
      });
    return running;
  };
  return new Map([
    [livenessPath, async () => probeAnswer(200, { status: 'ok' })],
    [readinessPath, ready],
  ]);
}

/** The probe that a request asks for, in frameworks where `healthChecks` does its own routing. */
export function probeFor(probes: Map<string, Probe>, method: string, path: string): Probe | undefined {
  return method === 'GET' || method === 'HEAD' ? probes.get(path) : undefined;
}

interface NamedCheck {
  name: string;
  check: HealthCheck;
  required: boolean;
}

function listChecks(options: HealthOptions): NamedCheck[] {
  const checks = new Map<string, NamedCheck>();
  for (const group of ['required', 'optional'] as const) {
    for (const [name, check] of Object.entries(options[group] ?? {})) {
      validate(CallbackSchema, check, `${group}.${name}`);
      if (checks.has(name)) throw new ConfigError(`${group}.${name}`, 'is also a required check');
      checks.set(name, { name, check, required: group === 'required' });
    }
  }
  return [...checks.values()];
}

type CheckResult = Readiness['checks'][string];

async function runCheck(
  { name, check, required }: NamedCheck,
  limit: Policy,
  onFailure: HealthOptions['onFailure'],
): Promise<CheckResult> {
  const startedAt = performance.now();
  let status: CheckResult['status'] = 'ok';
  try {
    await limit.execute(async (context) => requirePass(await check(context)));
  } catch (error) {
    status = error instanceof TimeoutError ? 'timeout' : 'failed';
    // A broken or slow logger must not change the result.
    Promise.resolve()
      .then(() => onFailure?.(name, error))
      .catch(() => {});
  }
  return { status, required, durationMs: Math.round(performance.now() - startedAt) };
}

function overallStatus(results: CheckResult[]): Readiness['status'] {
  const failed = results.filter(({ status }) => status !== 'ok');
  if (failed.length === 0) return 'ok';
  return failed.some(({ required }) => required) ? 'down' : 'degraded';
}

async function readiness(
  checks: NamedCheck[],
  limit: Policy,
  onFailure: HealthOptions['onFailure'],
): Promise<Readiness> {
  const running = checks.map(async (each) => [each.name, await runCheck(each, limit, onFailure)] as const);
  const results = Object.fromEntries(await Promise.all(running));
  return { status: overallStatus(Object.values(results)), checks: results };
}

function requirePass(result: unknown): void {
  if (result === false) throw new Error('The check returned false');
  if (!isResponse(result)) return;
  discard(result);
  if (!result.ok) throw new Error(`The check was answered with status ${result.status}`);
}

function probeAnswer(status: number, body: object): HttpAnswer {
  return { status, headers: { 'Cache-Control': 'no-store' }, body: JSON.stringify(body) };
}
