import { createReadStream } from 'node:fs';
import type { Command } from 'commander';
import type { ExportDocument, ImportResult } from '../../admin/schemas.js';
import { MAX_EXPORT_BYTES, readExport } from '../../read-export.js';
import { call, Failure } from '../api.js';
import { changing, type Flags, reading } from '../input.js';
import { print, say, show } from '../output.js';
import { exportLines, importView, importWarnings } from '../views/export.js';

/** Each entry takes a few calls to Redis, and there may be hundreds of thousands. */
const TIMEOUT_MS = 600_000;

async function readDocument(file: string): Promise<object> {
  try {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of file === '-' ? process.stdin : createReadStream(file)) {
      size += chunk.length;
      if (size > MAX_EXPORT_BYTES) throw new Error(`It is over ${MAX_EXPORT_BYTES / 2 ** 20} MB: split its entries`);
      chunks.push(chunk);
    }
    return Object(readExport(Buffer.concat(chunks)));
  } catch (error) {
    const source = file === '-' ? 'standard input' : file;
    throw new Failure('USAGE', `Cannot read ${source}. ${(error as Error).message}`, 'Nothing was changed.');
  }
}

export function addExport(program: Command): void {
  reading(program, 'export', 'print every hold, patch, override and ban, as JSON').action(async () =>
    print(exportLines(await call<ExportDocument>('GET', '/v1/export', { timeoutMs: TIMEOUT_MS }))),
  );
  changing(program, 'import <file>', 'restore an export, with its end times; - reads standard input')
    .option('--dry-run', 'change nothing, and show what it would do')
    .action(async (file: string, flags: Flags & { dryRun?: boolean }) => {
      const query = { dryRun: flags.dryRun, reason: flags.reason };
      const request = { query, body: await readDocument(file), timeoutMs: TIMEOUT_MS };
      const result = await call<ImportResult>('POST', '/v1/import', request).catch((error) => {
        if (error instanceof Failure && error.code === 'INVALID_CONFIG') {
          throw new Failure(error.code, error.message, 'Nothing was changed.', error.details);
        }
        throw error;
      });
      show(flags, result, importView);
      say(...importWarnings(result));
    });
}
