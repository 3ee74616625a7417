import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import Fastify from 'fastify';
import { freePort } from '../../server/dev-redis/port.js';
import { serve, workerArgs } from '../../test/support/worker.js';

const methods = serve({
  /** Resolves to the URL of a route that does nothing. */
  emptyRoute(): Promise<string> {
    const app = Fastify().get('/', (_request, reply) => void reply.send());
    process.once('disconnect', () => app.close());
    return app.listen({ host: '127.0.0.1', port: 0 });
  },

  /** Runs the built sidecar in this process, and resolves to its URL. */
  async sidecar(policies: object): Promise<string> {
    const dir = mkdtempSync(join(tmpdir(), 'switchgear-bench-'));
    const config = join(dir, 'switchgear.json');
    writeFileSync(config, JSON.stringify(policies));
    Object.assign(process.env, {
      REDIS_URL: workerArgs<string>(),
      SWITCHGEAR_LOG_LEVEL: 'silent',
      SWITCHGEAR_TIMEOUT_MS: '10000',
    });
    const { runSidecar } = await import(new URL('../../dist/server/sidecar/main.js', import.meta.url).href);
    const port = await freePort(0);
    await runSidecar({ config, port });
    // The sidecar keeps its policies when their file goes.
    rmSync(dir, { recursive: true });
    process.once('disconnect', () => process.kill(process.pid, 'SIGTERM'));
    return `http://127.0.0.1:${port}`;
  },

  cpuUs(): number {
    const { user, system } = process.cpuUsage();
    return user + system;
  },
});

export type Server = typeof methods;
