import type { ChildProcessByStdio } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';

/** The URL, token and Redis that `switchgear serve --dev` prints once it listens. */
export async function readBanner(
  server: ChildProcessByStdio<null, Readable, null>,
): Promise<{ url: string; token: string; redis: string }> {
  let output = '';
  for await (const line of createInterface(server.stdout)) {
    output += `${line}\n`;
    const [, url, token, redis] = /URL +(\S+)\s+Token +(\S+)\s+Redis +(.+)\n/.exec(output) ?? [];
    if (!url || !token || !redis) continue;
    // Its log must keep draining, or the server would block on a full pipe.
    setImmediate(() => server.stdout.resume());
    return { url, token, redis };
  }
  throw new Error(`The admin server did not start\n${output}`);
}

/** This process's environment, less whatever would point a child at someone's real Redis or server. */
export function isolatedEnv(): NodeJS.ProcessEnv {
  const own = Object.entries(process.env).filter(([name]) => !/^(SWITCHGEAR_.*|REDIS_URL|HOST|PORT)$/.test(name));
  return Object.fromEntries(own);
}
