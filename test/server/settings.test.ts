import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readSettings } from '../../server/settings.js';
import { runDir } from '../support/redis.js';

const env = { REDIS_URL: 'redis://127.0.0.1:6379', SWITCHGEAR_TOKENS: 'ops:operator:hunter2-hunter2-hunter2' };

test('flags beat the environment, which beats the defaults; a blank variable is unset', () => {
  expect(readSettings({}, { ...env, PORT: '', HOST: ' ' })).toMatchObject({
    host: '127.0.0.1',
    port: 7420,
    namespace: 'sg',
  });
  const set = { ...env, PORT: ' 80 ', HOST: '::1', SWITCHGEAR_NAMESPACE: 'prod' };
  expect(readSettings({}, set)).toMatchObject({ host: '::1', port: 80, namespace: 'prod' });
  expect(readSettings({ port: 0, host: 'localhost' }, set)).toMatchObject({ host: 'localhost', port: 0 });
});

test('a token list may have spaces, line breaks, a trailing comma, and colons in a secret', () => {
  const SWITCHGEAR_TOKENS = ' on call : Operator : a:b==0123456789abcdef ,\n grafana:viewer:xyz-0123456789abcdef,\r\n';
  expect(readSettings({}, { ...env, SWITCHGEAR_TOKENS }).tokens).toEqual([
    { name: 'on call', role: 'operator', secret: 'a:b==0123456789abcdef' },
    { name: 'grafana', role: 'viewer', secret: 'xyz-0123456789abcdef' },
  ]);
});

test.each(['"', "'"])('every setting may keep the %s quotes of a Docker env file', (quote) => {
  const inQuotes = (plain) =>
    Object.fromEntries(Object.entries(plain).map(([name, value]) => [name, quote + value + quote]));
  const all = { ...env, PORT: '80', HOST: '::1', SWITCHGEAR_NAMESPACE: 'prod', SWITCHGEAR_LOG_LEVEL: 'warn' };
  for (const plain of [all, { ...all, ...fileWith(env.SWITCHGEAR_TOKENS) }]) {
    expect(readSettings({}, inQuotes(plain))).toEqual(readSettings({}, plain));
  }
});

test.each([
  '"a:viewer:0123456789abcdef","b:operator:fedcba9876543210"',
  'a:viewer:"0123456789abcdef",b:operator:"fedcba9876543210"',
])('quotes may stand around each entry or secret: %s', (SWITCHGEAR_TOKENS) => {
  expect(readSettings({}, { ...env, SWITCHGEAR_TOKENS }).tokens).toEqual([
    { name: 'a', role: 'viewer', secret: '0123456789abcdef' },
    { name: 'b', role: 'operator', secret: 'fedcba9876543210' },
  ]);
});

test('a tokens file with bad lines starts with its good ones, and names the first ten bad ones', () => {
  const { tokens, tokenProblems } = readSettings(
    {},
    { ...env, ...fileWith(`${'typo\n'.repeat(12)}${env.SWITCHGEAR_TOKENS}`) },
  );
  expect(tokens).toMatchObject([{ name: 'ops' }]);
  expect(tokenProblems.slice(9)).toEqual(['line 10 must be name:role:secret', '2 more entries are bad']);
});

function fileWith(content) {
  const path = join(runDir(), randomUUID());
  writeFileSync(path, content);
  return { SWITCHGEAR_TOKENS: '', SWITCHGEAR_TOKENS_FILE: path };
}

test.each(['utf8', 'utf16le'])('a tokens file may have comments, and be saved on Windows as %s', (encoding) => {
  const text =
    '\ufeff# On call, by name\r\nzoë:operator:a#b-0123456789abcdef\r\n  # gone:operator:old\r\n\r\ngrafana:viewer:xyz-0123456789abcdef\r\n';
  expect(readSettings({}, { ...env, ...fileWith(Buffer.from(text, encoding)) }).tokens).toEqual([
    { name: 'zoë', role: 'operator', secret: 'a#b-0123456789abcdef' },
    { name: 'grafana', role: 'viewer', secret: 'xyz-0123456789abcdef' },
  ]);
});

test.each([
  'ops:operator:abc-0123456789abcdef\rci:viewer:xyz-0123456789abcdef\r',
  'ops:operator:abc-0123456789abcdef # until May, then remove\nci:viewer:xyz-0123456789abcdef',
  '"ops:operator:abc-0123456789abcdef" \r\n"ci:viewer:xyz-0123456789abcdef" \r\n',
  "export SWITCHGEAR_TOKENS='ops:operator:abc-0123456789abcdef,ci:viewer:xyz-0123456789abcdef'",
])('a tokens file may be typed as %j', (text) => {
  expect(readSettings({}, { ...env, ...fileWith(text) }).tokens).toEqual([
    { name: 'ops', role: 'operator', secret: 'abc-0123456789abcdef' },
    { name: 'ci', role: 'viewer', secret: 'xyz-0123456789abcdef' },
  ]);
});

test.each([
  [fileWith('# nobody\n'), 'SWITCHGEAR_TOKENS_FILE must hold at least one'],
  [fileWith('# On call\r\n\r\nhunter2-hunter2-hunter2'), 'SWITCHGEAR_TOKENS_FILE line 3 must be name:role:secret'],
  [
    fileWith(Buffer.from('zoë:operator:hunter2-hunter2-hunter2', 'latin1')),
    'line 1 is not readable text: save the file as UTF-8',
  ],
  [fileWith(Buffer.from('ops:operator:hunter2-hunter2-hunter2', 'utf16le')), 'line 1 is not readable text'],
  [fileWith('x'.repeat(2 ** 20 + 1)), 'at most 1 MiB'],
  [{ SWITCHGEAR_TOKENS: '', SWITCHGEAR_TOKENS_FILE: runDir() }, 'must be a regular file'],
  [
    { SWITCHGEAR_TOKENS: '', SWITCHGEAR_TOKENS_FILE: 'ops:operator:hunter2-hunter2-hunter2' },
    'cannot be read (ENOENT)',
  ],
  [{ SWITCHGEAR_TOKENS_FILE: 'tokens' }, 'cannot be set together with SWITCHGEAR_TOKENS'],
  [{ REDIS_URL: undefined }, 'REDIS_URL must be set'],
  [{ REDIS_URL: 'memory' }, 'REDIS_URL must be set to a URL'],
  [{ REDIS_URL: 'http://:hunter2-hunter2-hunter2@host' }, 'REDIS_URL must be set to a URL'],
  [{ SWITCHGEAR_TOKENS: ' , ' }, 'SWITCHGEAR_TOKENS must be set'],
  [{ SWITCHGEAR_TOKENS: 'hunter2-hunter2-hunter2' }, 'entry 1 must be name:role:secret'],
  [
    { SWITCHGEAR_TOKENS: 'a:viewer:0123456789abcdef,ops:hunter2-hunter2-hunter2:operator' },
    'entry 2 must have the role viewer or operator',
  ],
  [{ SWITCHGEAR_TOKENS: 'a:viewer:hunter2-hunter2-hunter2 b:operator:x' }, 'entry 1 has a secret with a space'],
  [
    { SWITCHGEAR_TOKENS: 'a:viewer:hunter2-hunter2-hunter2,b:operator:hunter2-hunter2-hunter2' },
    'entry 2 has the same secret',
  ],
  [{ SWITCHGEAR_TOKENS: 'a:viewer:hunter2-hunter2' }, 'entry 1 has a secret of under 16 characters'],
  [fileWith('a:viewer:hunter2'), 'line 1 has a secret of under 16 characters'],
  [{ SWITCHGEAR_TOKENS: '"a:viewer:hunter2-hunter2-hunter2,' }, 'entry 1 has a quote that is not closed'],
  [{ PORT: '65536' }, 'PORT must be a whole number'],
  [{ PORT: 'tcp://host:80' }, 'PORT must be a whole number'],
  [{ SWITCHGEAR_LOG_LEVEL: 'loud' }, 'SWITCHGEAR_LOG_LEVEL must be one of'],
])('%j is refused with its cause, and no secret', (change, message) => {
  const read = () => readSettings({}, { ...env, ...change });
  expect(read).toThrow(message);
  expect(read).not.toThrow('hunter2');
});
