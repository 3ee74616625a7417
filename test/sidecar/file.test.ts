import { Ajv } from 'ajv';
import { loadPolicies } from 'switchgear/config';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { policyFileSchema } from '../../server/config/sections.js';
import { runCli } from '../cli/support.js';
import { readPage } from '../docs/blocks.js';
import { policyFile } from './support.js';

const load = (content) => loadPolicies(policyFile(content));

const CLEAN = `limiters:
  api:
    algorithm: token-bucket
    limit: 10000
    windowMs: 60000
    shadow: false
breakers:
  search: {}
`;
const POLICIES = {
  limiters: { api: { algorithm: 'token-bucket', limit: 10_000, windowMs: 60_000, shadow: false } },
  breakers: { search: {} },
};

test.each(
  Object.entries({
    'as it is': CLEAN,
    CRLF: CLEAN.replaceAll('\n', '\r\n'),
    CR: CLEAN.replaceAll('\n', '\r'),
    'a byte order mark': `\ufeff${CLEAN}`,
    'UTF-16': Buffer.from(`\ufeff${CLEAN}`, 'utf16le'),
    'a Latin-1 comment': Buffer.from(`# café\n${CLEAN}`, 'latin1'),
    'no-break spaces': CLEAN.replaceAll(' ', '\u00a0'),
    underscores: CLEAN.replace('10000', '10_000'),
    'a leading zero': CLEAN.replace('10000', '010000'),
    'quoted values': CLEAN.replace(/(\d+|false)/g, '"$1"'),
    'a duration': CLEAN.replace('60000', '1 min'),
    'no for false': CLEAN.replace('false', 'No'),
    'an entry with no options': CLEAN.replace(' {}', ''),
    anchors: `x-base: &base { algorithm: token-bucket, limit: 1 }\n${CLEAN.replace('algorithm: token-bucket', '<<: *base')}`,
    JSON: JSON.stringify({ $schema: 'x.json', ...POLICIES }, null, '\t'),
  }),
)('a file with %s reads like a clean one', async (_, content) => {
  expect(await load(content)).toMatchObject({ ...POLICIES, bulkheads: {}, checks: {} });
});

test('names stay text, an anchor may be used often, and a duration may be zero', async () => {
  const copies = Array.from({ length: 300 }, (_, i) => `  b${i}: *b\n`).join('');
  const { bulkheads } = await load(`bulkheads:\n  1.10: &b { maxConcurrent: 1, maxWaitMs: 0s }\n  no: *b\n${copies}`);
  expect(Object.keys(bulkheads).slice(0, 2)).toEqual(['1.10', 'no']);
  expect(bulkheads.b299).toEqual({ maxConcurrent: 1, maxWaitMs: 0 });
});

const check = (options) => `${CLEAN}checks:\n  c: { ${options} }`;
const laughs = (use) =>
  Array.from({ length: 30 }, (_, i) => `x-${i}: &a${i} ${i === 0 ? '{ a: 1 }' : use(`*a${i - 1}`)}`).join('\n');

test.each([
  [CLEAN.replace('limit:', 'limt:'), 'line 4: limiters.api.limt is not a known field. Did you mean limit?'],
  [
    CLEAN.replace('windowMs', 'window_ms'),
    'line 5: limiters.api.window_ms is not a known field. Did you mean windowMs?',
  ],
  [CLEAN.replace('breakers', 'breaker'), 'line 7: breaker is not a known field. Did you mean breakers?'],
  [CLEAN.replace('token-', 'token_'), /line 3: limiters.api.algorithm must be .* Did you mean token-bucket\?/],
  [CLEAN.replace('shadow: false', 'limit: 5'), 'line 6: limit is given twice: it is on line 4 too'],
  [CLEAN.replace('    limit: 10000\n', ''), 'line 2: limiters.api.limit is required'],
  [CLEAN.replace('10000', '-1').replace('api', 'a.b'), 'line 4: limiters.a.b.limit must be a whole number, at least 0'],
  [CLEAN.replace('10000', ''), 'line 4: limiters.api.limit has no value'],
  [CLEAN.replace('10000', '10,000'), 'line 4: limiters.api.limit must be a number, written like 10000'],
  [CLEAN.replace('10000', '10.000'), 'line 4: limiters.api.limit could be a thousand times larger'],
  [CLEAN.replace('60000', '1M'), 'line 5: limiters.api.windowMs could be minutes or months'],
  [CLEAN.replace('60000', 'soon'), 'line 5: limiters.api.windowMs is not a duration'],
  [CLEAN.replace('{}', '{ openMs: 10,000 }'), 'line 8: breakers.search has a comma inside a number'],
  [CLEAN.replace('{}', '{ openMs:10 }'), 'line 8: breakers.search.openMs needs a colon and a space'],
  [CLEAN.replace('{}', `{ openMs: \${OPEN} }`), 'line 8: Environment variables are not filled in'],
  [
    CLEAN.replace('60000', '60000\n    plans: { pro: { limit: 5 } }'),
    "line 6: limiters.api.plans.pro.limit must be under a rule's name",
  ],
  [CLEAN.replace('{}', '{ classify: x }'), 'line 8: breakers.search.classify is a function'],
  [CLEAN.replace('{}', '{ openMs: 1m, maxOpenMs: 1s }'), 'line 8: breakers.search.maxOpenMs must be at least openMs'],
  [CLEAN.replace('  search', '\tsearch'), 'line 8: Indent with spaces'],
  [`${CLEAN}---\n${CLEAN}`, 'line 9: The file must be one YAML document'],
  [
    check('limiter: apo, subject: address'),
    'line 10: checks.c.limiter is not a limiter of this file. Did you mean api?',
  ],
  [check('limiter: api, subject: address, trustedProxies: [nginx]'), 'checks.c.trustedProxies must be a list of'],
  [check('limiter: api, subject: address').replace('shadow: false', 'perMember: true'), 'checks.c.member is required'],
  [`\`\`\`yaml\n${CLEAN}`, 'line 1: Remove this line'],
  [`// Limits\n${JSON.stringify(POLICIES, null, 2)}`, 'line 1: Remove this line'],
  ['# nothing yet\n', 'The file declares no policies'],
  ['breakers: &a { b: *a }', 'no complete anchor'],
  [laughs((alias) => `[${alias}, ${alias}]`), 'Aliases multiply the file'],
  [laughs((alias) => `{ a: ${alias}, b: { <<: ${alias} } }`), 'Aliases multiply the file'],
  [`breakers: ${'['.repeat(20_000)}`, 'line 1: '],
  [`${CLEAN}#${'-'.repeat(2 ** 20)}`, 'is over 1 MiB'],
])('mistake %# is named', async (content, message) => {
  const loading = load(content);
  await expect(loading).rejects.toThrow(message);
  await expect(loading).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
});

test('`switchgear check` needs no Redis, and its exit code says whether the file is valid', async () => {
  const [good, bad] = await Promise.all([policyFile(CLEAN), 'missing.yaml'].map((path) => runCli('', ['check', path])));
  expect(good).toEqual({ code: 0, stdout: 'The file is valid (limiters: 1, breakers: 1).\n', stderr: '' });
  expect(bad).toEqual({ code: 1, stdout: '', stderr: 'error: missing.yaml cannot be read (ENOENT)\n' });
});

test("the manual's files load, and the JSON Schema agrees with the loader", async () => {
  const fits = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(JSON.stringify(policyFileSchema())));
  const examples = [...readPage('docs/sidecar.md').matchAll(/^```yaml\n(.*?)^```/gms)].map((match) => match[1]);
  expect(examples).not.toEqual([]);
  for (const example of [...examples, CLEAN.replace('10000', '10_000').replace(' {}', '')]) {
    await load(example);
    expect([fits(parse(example)), fits.errors]).toEqual([true, null]);
  }
  for (const wrong of ['limt: 10000', 'limit: 1m', 'limit: -1']) {
    expect(fits(parse(CLEAN.replace('limit: 10000', wrong)))).toBe(false);
  }
});
