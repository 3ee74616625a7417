import { serve } from '../../test/support/worker.js';
import { type Driven, drive, subjectsOf } from '../lib/drive.js';
import { CONTENDERS, type Contender } from './contenders.js';
import type { ContenderName, Entry } from './field.js';

let turn: { contender: Contender; entry: Entry; subjects: string[]; first: number };

const methods = serve({
  async prepare(name: ContenderName, entry: Entry): Promise<void> {
    const [contender, subjects] = [await CONTENDERS[name](entry), subjectsOf(entry.subjects)];
    turn = { contender, entry, subjects, first: 0 };
    await drive(contender, { subjects, inFlight: 64, expected: undefined, calls: entry.spent * entry.subjects });
    // Setting up is not the contender's garbage to collect.
    globalThis.gc?.();
  },

  async run(seconds: number): Promise<Driven> {
    const { contender, entry, subjects, first } = turn;
    const driven = await drive(contender, {
      subjects,
      first,
      inFlight: entry.inFlight,
      expected: entry.allowed,
      seconds,
    });
    turn.first += driven.calls;
    return driven;
  },

  async finish(): Promise<void> {
    await turn.contender.close();
  },
});

export type Runner = typeof methods;
