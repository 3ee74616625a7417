// Wrote v1.json. Usage: node scripts/run.js test/storage/write-fixture.ts URL_OF_AN_EMPTY_REDIS NEW_FILE
// It overwrites nothing: a fixture is evidence of what a release wrote, and only that release can write it.
import { writeFileSync } from 'node:fs';
import { record } from './record.js';

const [url, file] = process.argv.slice(2);
if (!file) throw new Error('Give the URL of an empty Redis, and the file to create');
writeFileSync(file, `${JSON.stringify(await record(url, 'sg'), null, 2)}\n`, { flag: 'wx' });
