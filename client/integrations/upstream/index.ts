// `switchgear/upstream`: a `fetch` with every policy that a call to another service needs.

import { ConfigError } from '../../core/errors.js';
import { hasMethod } from '../../core/validate.js';
import type { Switchgear } from '../../gear.js';
import { fetchThrough, type ResilientFetch } from '../fetch/resilient-fetch.js';
import { compose } from './compose.js';
import { settingsOf, type UpstreamOptions } from './options.js';

export type { UpstreamOptions };

/**
 * A `fetch` for one dependency, with a shared breaker, retries on a budget, and timeouts. Its policies are declared
 * under `name`. A bad option throws `ConfigError`.
 */
export function upstream(gear: Switchgear, name: string, options: UpstreamOptions = {}): ResilientFetch {
  if (!hasMethod(gear, 'breaker')) throw new ConfigError('gear', 'must be a client from createSwitchgear');
  const settings = settingsOf(options);
  const policyFor = compose(gear, name, settings);
  return fetchThrough((request) => policyFor(settings.perHost ? request.host : undefined), settings);
}
