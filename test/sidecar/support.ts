import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { renameSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { atTestEnd } from '../support/concurrent.js';
import { uniqueNamespace } from '../support/gear.js';
import { bundle } from '../support/process.js';
import { redisUrl, runDir } from '../support/redis.js';
import { until } from '../support/until.js';

export function policyFile(content: string | Buffer) {
  const path = join(runDir(), `${randomUUID()}.yaml`);
  writeFileSync(path, content);
  return path;
}

/** Sends the path and the headers exactly as given, which `fetch` does not. */
export async function send(url: string, path: string, { method = 'GET', headers = {}, body, ...options } = {}) {
  const [response] = await once(
    request(url, { path, method, headers, agent: false, ...options }).end(body),
    'response',
  );
  const received = await text(response);
  const isJson = received !== '' && response.headers['content-type']?.includes('json');
  return { status: response.statusCode, headers: response.headers, body: isJson ? JSON.parse(received) : received };
}

/** `switchgear sidecar` as a process of its own, on the shared Redis, killed when the test ends. */
export async function startSidecar(policies: string, { namespace = uniqueNamespace(), env = {}, args = [] } = {}) {
  const path = policyFile(policies);
  const main = await bundle(new URL('../../server/cli/main.ts', import.meta.url));
  const child = spawn(process.execPath, [main, 'sidecar', '--config', path, '--port', '0', ...args], {
    env: {
      REDIS_URL: redisUrl(),
      SWITCHGEAR_NAMESPACE: namespace,
      SWITCHGEAR_LOG_LEVEL: 'debug',
      // The long timeout keeps a loaded machine from being taken for an outage.
      SWITCHGEAR_TIMEOUT_MS: '10000',
      ...env,
    },
  });
  atTestEnd(() => void child.kill('SIGKILL'));
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (chunk) => {
      output += chunk;
    });
  }
  const exited = once(child, 'close').then(([code]) => code);
  await until(() => /Listening at|^error: .*\n/m.test(output), 'the sidecar to start');
  const url = /Listening at (http:[^"]+)"/.exec(output)?.[1];
  if (url === undefined) throw new Error(output);

  const reloads = () => output.match(/Reloaded the policy file|The policy file has a problem/g)?.length ?? 0;
  return {
    url,
    namespace,
    child,
    exited,
    output: () => output,
    send: (path: string, options?) => send(url, path, options),
    post: (path: string, body = {}, options = {}) =>
      send(url, path, { method: 'POST', body: JSON.stringify(body), ...options }),
    /** Replaces the file as an editor does, and resolves once the sidecar has read it. */
    async rewrite(next: string, { sighup = true } = {}) {
      const before = reloads();
      renameSync(policyFile(next), path);
      if (sighup) child.kill('SIGHUP');
      await until(() => reloads() > before, 'a reload');
    },
  };
}
