import { type Command, Option } from 'commander';
import type { BreakerDetail } from '../../../client/admin/schemas.js';
import { call, Failure, pathOf } from '../api.js';
import { bodyOf, changing, type Flags, forOption, subjectOption } from '../input.js';
import { say, show } from '../output.js';
import { breakerSummary } from '../views/breakers.js';

export function addBreakerActions(program: Command): void {
  const order = (action: string, description: string): Command =>
    changing(program, `${action} <breaker>`, description)
      .addOption(subjectOption())
      .action(async (name: string, flags: Flags) => {
        if (action === 'bypass' && flags.for === undefined && !flags.forever) {
          throw new Failure(
            'USAGE',
            'A bypass turns protection off, so it needs an end',
            'Add --for 30m, or --forever.',
          );
        }
        const request = { query: { subject: flags.subject }, body: bodyOf(flags) };
        const circuit = await call<BreakerDetail>('POST', pathOf('breaker', name, action), request);
        show(flags, circuit, breakerSummary);
        if (circuit.subject === null && circuit.counters.subjectCalls) {
          say(`warning: this ${action} does not reach the circuits of its subjects. Name each with --subject.`);
        }
      });
  const forever = (): Option => new Option('--forever', 'until it is reset').conflicts('for');

  order('trip', 'hold a circuit open: refuse every call').addOption(forOption()).addOption(forever());
  order('bypass', 'hold a circuit closed: let every call through').addOption(forOption()).addOption(forever());
  order('reset', 'close a circuit, and clear its hold and counts');
}
