import { type Static, Type } from '@sinclair/typebox';
import { Count, Strict } from '../../../client/core/options.js';
import { OneOf, Time } from './common.js';

export const DEFAULT_TOP_SUBJECTS = 100;

const Outcome = OneOf('refused', 'allowed', 'shadowRefused');

export const TopQuery = Strict({ by: Type.Optional(Outcome), limit: Type.Optional(Count(1, DEFAULT_TOP_SUBJECTS)) });
/** Which count to order by (`refused` by default), and the most subjects to list (100 by default, and at most). */
export type TopQuery = Static<typeof TopQuery>;

export const TopSubject = Type.Object({
  subject: Type.String(),
  allowed: Type.Integer(),
  refused: Type.Integer(),
  shadowRefused: Type.Integer(),
});
/** One subject's takes. A count may be too low, and is never too high. */
export type TopSubject = Static<typeof TopSubject>;

export const TopSubjects = Type.Object({
  items: Type.Array(TopSubject),
  nextCursor: Type.Null(),
  by: Outcome,
  since: Type.Integer({ description: 'When the counted period began: five minutes ago, or up to 10 s more' }),
  replicas: Type.Integer({ description: 'How many live replicas declare the limiter' }),
  reporting: Type.Integer({
    description: 'How many of those count subjects. The others have topSubjects: false',
  }),
  now: Time,
});
/** A limiter's heaviest subjects, heaviest first. */
export type TopSubjects = Static<typeof TopSubjects>;
