import type { Command } from 'commander';
import type { BreakerDetail, BulkheadDetail, HeldSubject } from '../../admin/schemas.js';
import { call, Failure, list, pathOf } from '../api.js';
import { bodyOf, changing, type Flags, reading, subjectOption } from '../input.js';
import { show } from '../output.js';
import type { Part } from '../text.js';
import { breakerDetail, breakerTable, holdTable } from '../views/breakers.js';
import { bulkheadDetail, bulkheadOccupancy, bulkheadTable, revoked } from '../views/bulkheads.js';
import { limiterDetail, limiterTable } from '../views/limiters.js';

export function addPolicies(program: Command): void {
  const browse = <Item, Detail>(
    kind: string,
    many: (items: Item[], empty: string) => Part[],
    one: (detail: Detail) => Part[],
  ): Command =>
    reading(program, `${kind}s [name]`, `list the ${kind}s, or show one in full`)
      .alias(kind)
      .option('--prefix <text>', 'list only the names that start with this')
      .action(async (name: string | undefined, { subject, prefix, ...flags }: Flags) => {
        if (name !== undefined)
          return show(flags, await call<Detail>('GET', pathOf(kind, name), { query: { subject } }), one);
        if (subject !== undefined) throw new Failure('USAGE', `--subject needs the name of a ${kind}`);
        show(flags, await list<Item>(`/v1/${kind}s`, { prefix }), ({ items }) => many(items, `No ${kind}s.`));
      });

  browse('breaker', breakerTable, breakerDetail).addOption(subjectOption());
  browse('limiter', limiterTable, limiterDetail);
  browse('bulkhead', bulkheadTable, bulkheadDetail).addOption(subjectOption());

  reading(program, 'holds <breaker>', 'list the subjects that are tripped or bypassed').action(
    async (name: string, flags: Flags) => {
      const [page, breaker] = await Promise.all([
        list<HeldSubject>(pathOf('breaker', name, 'holds')),
        call<BreakerDetail>('GET', pathOf('breaker', name)),
      ]);
      show(flags, page, () => holdTable(breaker, page));
    },
  );
  changing(program, 'revoke <bulkhead> <permit>', 'take back a stuck permit')
    .addOption(subjectOption())
    .action(async (name: string, id: string, flags: Flags) => {
      const query = { subject: flags.subject };
      const before = await call<BulkheadDetail>('GET', pathOf('bulkhead', name), { query });
      const request = { query, body: bodyOf(flags) };
      const bulkhead = await call<BulkheadDetail>('DELETE', pathOf('bulkhead', name, 'permits', id), request);
      show(flags, bulkhead, () => [revoked(id, before), ...bulkheadOccupancy(bulkhead)]);
    });
}
