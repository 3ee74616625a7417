// Reads a policy's traffic over time, as lua/fleet/traffic.lua stores it.
import type { PolicyKind } from '../../client/core/events.js';
import { validate } from '../../client/core/validate.js';
import { policyId } from '../../client/fleet/keys.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { AdminContext } from './context.js';
import { type PolicyInfo, type Traffic, TrafficQuery } from './schemas.js';

const RECENT = { stepMs: 5000, spanMs: 15 * 60_000 };
const MINUTE_MS = 60_000;

const COUNTERS: Record<string, string> = {
  a: 'allowed',
  f: 'failures',
  g: 'granted',
  l: 'leasesLost',
  r: 'refused',
  s: 'successes',
  w: 'shadowRefused',
};

/** Takes `trafficMs` out of an action's options. The action checks the rest. */
export function splitTrafficMs<Options>(options: Options): [trafficMs: number | undefined, rest: Options] {
  if (!Object.hasOwn(Object(options), 'trafficMs')) return [undefined, options];
  const { trafficMs, ...rest } = options as TrafficQuery;
  return [validate(TrafficQuery, { trafficMs }).trafficMs, rest as Options];
}

/** Adds a policy's `traffic`, if it was asked for. */
export async function withTraffic<Info extends PolicyInfo>(
  context: AdminContext,
  kind: PolicyKind,
  info: Info,
  spanMs: number | undefined,
): Promise<Info> {
  return spanMs === undefined ? info : { ...info, traffic: await readTraffic(context, kind, info.name, spanMs) };
}

async function readTraffic(
  { runtime, store }: AdminContext,
  kind: PolicyKind,
  name: string,
  spanMs: number,
): Promise<Traffic> {
  const byMinute = spanMs > RECENT.spanMs;
  const stepMs = byMinute ? MINUTE_MS : RECENT.stepMs;
  const startOf = (at: number): number => at - (at % stepMs);
  const id = policyId(kind, name);
  const keys = [runtime.fleetKeys.counters(id), ...runtime.fleetKeys.traffic(id)];
  const args = { byMinute, count: Math.ceil(spanMs / stepMs) + 1 };
  const reply = await store.call(scripts.fleetReadTraffic, keys, 0, args);
  const [to, ...entries] = reply as [number, ...string[]];
  const from = startOf(to - spanMs);

  const countsByStart = new Map<number, Record<string, number>>();
  for (const entry of entries) {
    const [seconds, ...fields] = entry.split(' ');
    const at = startOf(Number(seconds) * 1000);
    if (at < from || at > to || fields.length === 0) continue;
    // The step in progress shares its minute with steps that have ended.
    const counts = countsByStart.get(at) ?? {};
    for (const field of fields) {
      const counter = COUNTERS[field.charAt(0)];
      if (counter) counts[counter] = (counts[counter] ?? 0) + Number(field.slice(1));
    }
    countsByStart.set(at, counts);
  }
  const steps = [...countsByStart].map(([at, counts]) => ({ at, counts })).sort((a, b) => a.at - b.at);
  return { from, to, stepMs, steps };
}
