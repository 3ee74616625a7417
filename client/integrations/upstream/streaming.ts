// An upstream for a proxy, whose attempts are made with undici's `request` and whose bodies are Node streams.

import { randomUUID } from 'node:crypto';
import { finished, type Readable } from 'node:stream';
import { Context, onAbort } from '../../core/context.js';
import type { ExecuteOptions, Guarded } from '../../core/policy.js';
import type { Switchgear } from '../../gear.js';
import { timeout } from '../../policies/timeout.js';
import { type BodyWatcher, executeUntilBody } from '../fetch/body.js';
import { isSafeToRepeat, takesKey } from '../fetch/request.js';
import { compose } from './compose.js';
import { settingsOf, type UpstreamOptions, type UpstreamSettings } from './options.js';

/** What undici's `request` resolves to. Policies know a response by these fields, so hand it on whole. */
export interface StreamedResponse {
  statusCode: number;
  headers: unknown;
  body: Readable;
  trailers: unknown;
  opaque: unknown;
}

export interface StreamedCall extends ExecuteOptions {
  /** As `URL.host` gives it. It is read only under `perHost`. */
  host: string;
  /** The request is safe to repeat, and its body can be sent again, even by two attempts at once. */
  repeatable: boolean;
}

export interface StreamingUpstream {
  readonly settings: UpstreamSettings;
  /** Gives the `Idempotency-Key` to send, which is the request's own if it has one, and whether repeating is safe. */
  idempotencyOf(method: string, ownKey: string | undefined): { key: string | undefined; isSafe: boolean };
  /**
   * Resolves at the headers. Whatever `until` says, a response below 400 keeps its permit until its body ends or is
   * destroyed. `attempt` must pass its signal on, and limit pauses in the body with undici's `bodyTimeout`. Abort the
   * call's `signal` when the proxy's own client leaves, so that the dependency is not blamed.
   */
  send<T extends StreamedResponse>(call: StreamedCall, attempt: Guarded<T>): Promise<T>;
}

export function streamingUpstream(gear: Switchgear, name: string, options: UpstreamOptions = {}): StreamingUpstream {
  const settings = settingsOf(options);
  const policyFor = compose(gear, name, settings);
  const headersTimeout = timeout(settings.timeoutMs);
  return {
    settings,
    idempotencyOf(method, ownKey) {
      const key = ownKey || (settings.idempotencyKey && takesKey(method) ? randomUUID() : undefined);
      return { key, isSafe: isSafeToRepeat(method, key) };
    },
    async send({ host, repeatable, signal, priority, tenant }, attempt) {
      const policy = policyFor(settings.perHost ? host : undefined);
      const context = Context.from({ signal, priority, tenant }).with({ repeatable });
      return executeUntilBody(policy, (inner) => headersTimeout.execute(attempt, inner), context, watchStream);
    },
  };
}

/** What a body ends with when its reader destroys it, or the stream that it was piped to closes. */
const READER_LEFT: readonly unknown[] = ['UND_ERR_ABORTED', 'ERR_STREAM_PREMATURE_CLOSE', 'ABORT_ERR'];

function watchStream<T extends StreamedResponse>(response: T, context: Context): ReturnType<BodyWatcher<T>> {
  if (response.statusCode >= 400) return undefined;
  const signal = context.abortSignal;
  const ended = new Promise<void>((resolve, reject) => {
    const unwatch = onAbort(signal, () => {
      reject(signal?.reason);
      response.body.destroy(signal?.reason);
    });
    finished(response.body, (error) => {
      unwatch();
      if (error && !READER_LEFT.includes(error.code)) reject(error);
      else resolve();
    });
  });
  return { response, ended };
}
