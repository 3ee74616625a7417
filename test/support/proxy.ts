import type { createSwitchgear } from 'switchgear';
import { atTestEnd } from './concurrent.js';
import { redisUrl } from './redis.js';
import { openProxy } from './tcp-proxy.js';

type Gear = ReturnType<typeof createSwitchgear>;
type TestProxy = Awaited<ReturnType<typeof openProxy>>;

/** `openProxy` for a test: in front of the shared Redis unless `target` says otherwise, and closed when the test ends. */
export async function startProxy(target = redisUrl()) {
  const proxy = await openProxy(target);
  atTestEnd(proxy.close);
  return proxy;
}

/** Cuts and mends the way to Redis of clients that use `proxy`. Each resolves once all of them have noticed. */
export function outageSwitch(proxy: TestProxy, ...gears: Gear[]) {
  const allEmit = (event: 'degraded' | 'recovered') =>
    Promise.all(gears.map((gear) => new Promise((resolve) => gear.on(event, resolve))));
  return {
    async cut() {
      const noticed = allEmit('degraded');
      proxy.blackHole();
      proxy.dropConnections();
      await noticed;
    },
    async mend() {
      const noticed = allEmit('recovered');
      proxy.restore();
      await noticed;
    },
  };
}
