import { execFileSync } from 'node:child_process';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { obtainServer } from '../../server/dev-redis/obtain.js';
import { startCluster, startRedis } from './redis.js';

const root = fileURLToPath(new URL('../..', import.meta.url));

export default async function setup() {
  execFileSync(process.execPath, [join(root, 'scripts/generate.js')], { stdio: 'inherit' });

  const home = join(root, '.switchgear');
  await mkdir(home, { recursive: true });
  // Never a container: tests freeze and kill their servers, and form clusters of them on loopback.
  process.env.SWITCHGEAR_TEST_SERVER ||= await obtainServer({ home });
  const dir = await mkdtemp(join(home, 'test-'));
  const redis = await startRedis();
  process.env.SWITCHGEAR_TEST_DIR = dir;
  process.env.SWITCHGEAR_TEST_REDIS = redis.url;

  // A new cluster refuses writes for two seconds, so only the tests that call clusterUrl() wait for it.
  const forming = new AbortController();
  const announce = (result: object) => writeFile(join(dir, 'cluster.json'), JSON.stringify(result));
  const cluster = startCluster({ signal: forming.signal }).then(
    (formed) => announce({ url: formed.url }).then(() => formed),
    (error) => announce({ error: String(error) }).then(() => undefined),
  );

  return async () => {
    forming.abort();
    await Promise.all([redis.close(), (await cluster)?.close()]);
    await rm(dir, { recursive: true, force: true });
  };
}
