import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { runDir } from '../../support/redis.js';

/** A self-signed certificate for `names`, such as `DNS:localhost` or `IP:127.0.0.1`. Trust it by `file` or `cert`. */
export function certificateFor(names: string) {
  const dir = mkdtempSync(join(runDir(), 'tls-'));
  const [keyFile, file] = [join(dir, 'key.pem'), join(dir, 'cert.pem')];
  const newKey = '-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -pkeyopt ec_param_enc:named_curve';
  const request = `req -x509 ${newKey} -nodes -days 2 -subj /CN=redis -addext subjectAltName=${names}`;
  execFileSync('openssl', [...request.split(' '), '-keyout', keyFile, '-out', file], { stdio: 'ignore' });
  return { file, keyFile, cert: readFileSync(file, 'utf8'), key: readFileSync(keyFile, 'utf8') };
}
