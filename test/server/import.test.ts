import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { readExport } from '../../server/read-export.js';
import { setUp } from './setup.js';

const ENDED_BAN = { type: 'ban', kind: 'limiter', name: 'payments', by: null, reason: null, at: 1, expiresAt: 2 };
const bans = (length: number) => Array.from({ length }, (_, index) => ({ ...ENDED_BAN, subject: `user-${index}` }));

test('the server answers while it checks a large import', async () => {
  const { gear, request } = await setUp();
  const entries = [...bans(50_000), { ...ENDED_BAN, subject: '' }];
  let answersDuringCheck = 0;
  let checking = true;
  const refused = createAdmin(gear)
    .import({ version: 1, entries }, { dryRun: true })
    .catch((error) => error)
    .finally(() => {
      checking = false;
    });
  while (checking) if ((await request('GET', '/healthz')).status === 200 && checking) answersDuringCheck++;

  expect(await refused).toMatchObject({ field: 'entries.50000.subject' });
  expect(answersDuringCheck).toBeGreaterThan(0);
});

test.each(['at', 'expiresAt'])(
  'an entry whose %s is in seconds is refused, and not skipped as ended',
  async (field) => {
    const { request } = await setUp();
    const entries = [{ ...bans(1)[0], [field]: 1_800_000_000 }];
    const { body } = await request('POST', '/v1/import', { body: { version: 1, entries } });
    expect(body.error.message).toContain(`entries.0.${field} must be in milliseconds, not seconds`);
  },
);

test.each([
  ['```json\n{"version":1,"entries":[]}\n```', "Unexpected token '`' on line 1"],
  ['{"version":1,\n"entries":[\n// none yet\n]}\n\n\n\n\n\n\n\n', "Unexpected token '/' on line 3"],
  ['{"version":1,"entries":[\n  {"type":"ban"},\n]}', "Unexpected token ']' on line 3"],
])('the file %j is refused with its line', (text, cause) => {
  expect(() => readExport(Buffer.from(text))).toThrow(cause);
});

test('a large answer arrives whole, and in order', async () => {
  const { request } = await setUp();
  const entries = bans(2500);
  const { body } = await request('POST', '/v1/import?dryRun=true', { body: { version: 1, entries } });
  expect(body).toMatchObject({ dryRun: true, counts: { ended: 2500 } });
  expect(body.items.map(({ entry }) => entry)).toEqual(entries);
});
