import { Type } from '@sinclair/typebox';
import { attend, deskOf } from '../../client/admin/desk.js';
import { SwitchgearError } from '../../client/core/errors.js';
import type { Switchgear } from '../../client/gear.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { answers, type Routes } from './common.js';

const Healthy = Type.Object({ status: Type.Literal('ok') });
const HEALTHY = { status: 'ok' } as const;

export function healthRoutes(app: Routes, gear: Switchgear): void {
  const desk = deskOf(gear);

  app.get(
    '/healthz',
    { schema: { ...answers('healthz', 'The process is alive', Healthy), security: [] } },
    () => HEALTHY,
  );
  app.get('/readyz', { schema: { ...answers('readyz', 'Redis takes writes', Healthy), security: [] } }, async () => {
    // Every action needs the node that holds the fleet's keys. Anyone may ask, so the cause stays in the log.
    await attend(desk, () => desk.store.call(scripts.fleetProbe, [desk.runtime.keys.fleet('probe')])).catch(() => {
      throw new SwitchgearError('STORE_UNAVAILABLE', 'Redis is unavailable');
    });
    return HEALTHY;
  });
}
