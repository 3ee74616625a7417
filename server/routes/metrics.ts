import { Type } from '@sinclair/typebox';
import { collectMetrics } from '../metrics.js';
import { answers, type Routes } from './common.js';

const Exposition = Type.String({ content: { 'text/plain': { schema: Type.String() } } });

export function metricRoutes(app: Routes): void {
  app.get(
    '/metrics',
    { schema: answers('metrics', "The whole fleet's metrics, for Prometheus", Exposition) },
    async ({ admin }, reply) => {
      const registry = await collectMetrics(admin);
      reply.type(registry.contentType);
      return registry.metrics();
    },
  );
}
