import { Type } from '@sinclair/typebox';
import type { Switchgear } from '../../client/gear.js';
import { adminContextOf, runAction } from '../admin/context.js';
import { FleetReader } from '../admin/readings.js';
import { CONTENT_TYPE, formatMetrics } from '../metrics.js';
import { answers, type Routes } from './common.js';

const Exposition = Type.String({ content: { 'text/plain': { schema: Type.String() } } });

export function metricRoutes(app: Routes, gear: Switchgear): void {
  const context = adminContextOf(gear);
  const reader = new FleetReader(context);

  app.get(
    '/metrics',
    { schema: answers('metrics', "The whole fleet's metrics, for Prometheus", Exposition) },
    async (_request, reply) => {
      const readings = await runAction(context, () => reader.read());
      reply.type(CONTENT_TYPE);
      return formatMetrics(readings);
    },
  );
}
