import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readPage, root } from '../docs/blocks.js';
import { uniqueNamespace } from '../support/gear.js';
import { redisUrl } from '../support/redis.js';
import { fixture } from './fixture.js';
import { record } from './record.js';

const page = readPage('docs/internals/storage.md');

/** What the first release did not have, and so the fixture lacks. */
const ADDED_KEYS = [
  ...['manifests', 'vanished', 'vanished-profiles', 'audit-order', 'audit-actors', 'outages', 'outage-index'].map(
    (part) => `fleet:{fleet}:${part}`,
  ),
  ...['top:<outcome>:<period>', 'busy', 'busy-expiry', 'traffic', 'traffic-day'].map(
    (part) => `fleet:{fleet}:<policy>:${part}`,
  ),
  'limiter:{<name>:<subject>}:q<period>[.<rule>][:<member>]',
  'limiter:{<name>:<subject>}:gaps',
  'limiter:{<name>:<subject>}:<kind>[.<rule>][:<member>]#warned',
  'breaker:{<name>}:all',
  'bulkhead:{<name>[:<subject>]}:cap',
  'fleet:{fleet}:<policy>:open',
  'fleet:{fleet}:<policy>:open-expiry',
];
const ADDED_MESSAGES = ['subjects'];

/** `<x>` is encoded text, `<policy>` a policy's id, and `[x]` optional. */
function toRegExp(pattern) {
  const source = pattern
    .replace(/[.{}]/g, '\\$&')
    .replaceAll('[', '(')
    .replaceAll(']', ')?')
    .replace('<policy>', '<kind>:<name>')
    .replace(/<\w+>/g, '([\\w.-]|%[0-9A-F]{2})+');
  return new RegExp(`^v1:${source}$`);
}

const rows = [...page.matchAll(/^\| `(\w+:{.*?)` \| (string|list|hash|zset) \|/gm)].map(([, key, type]) => ({
  key,
  type,
}));

/** The documented rows that the keys come under. A key that has none stands for itself. */
function rowsOf({ keys }) {
  const rowOf = ([key, { type }]) => rows.find((row) => row.type === type && toRegExp(row.key).test(key))?.key ?? key;
  return new Set(Object.entries(keys).map(rowOf));
}

test('the keys that this release writes are those of the specification, and the fixture has each', async () => {
  const documented = new Set(rows.map(({ key }) => key).filter((key) => !key.startsWith('probe:')));
  const written = await record(redisUrl(), uniqueNamespace());
  expect(rowsOf(written)).toEqual(documented);
  expect(new Set([...rowsOf(fixture), ...ADDED_KEYS])).toEqual(documented);
  expect(Object.keys(written.messages).sort()).toEqual([...Object.keys(fixture.messages), ...ADDED_MESSAGES].sort());
});

test('the messages that the scripts publish are those of the specification, and the fixture has each', () => {
  const documented = [
    ...page
      .split('## Messages')[1]
      .split('\n## ')[0]
      .matchAll(/^\| `(\w+)` \| (?!Channel)/gm),
  ];
  const published = readdirSync(new URL('lua', root), { recursive: true })
    .filter((file) => file.endsWith('.lua'))
    .flatMap((file) => [...readPage(`lua/${file}`).matchAll(/(?:publish\({ type|change\.type.*) = '(\w+)'/g)]);
  const types = (matches) => new Set(matches.map(([, type]) => type));
  expect(types(published)).toEqual(types(documented));
  expect(new Set([...Object.keys(fixture.messages), ...ADDED_MESSAGES])).toEqual(types(documented));
});
