import { Type } from '@sinclair/typebox';
import { SwitchgearError } from '../../client/core/errors.js';
import type { Switchgear } from '../../client/gear.js';
import { adminContextOf, checkReady } from '../admin/context.js';
import { answers, type Routes } from './common.js';

const Healthy = Type.Object({ status: Type.Literal('ok') });
const HEALTHY = { status: 'ok' } as const;

export function healthRoutes(app: Routes, gear: Switchgear): void {
  const context = adminContextOf(gear);

  app.get(
    '/healthz',
    { schema: { ...answers('healthz', 'The process is alive', Healthy), security: [] } },
    () => HEALTHY,
  );
  app.get('/readyz', { schema: { ...answers('readyz', 'Redis takes writes', Healthy), security: [] } }, async () => {
    // Anyone may ask, so the cause stays in the log.
    await checkReady(context).catch(() => {
      throw new SwitchgearError('STORE_UNAVAILABLE', 'Redis is unavailable');
    });
    return HEALTHY;
  });
}
