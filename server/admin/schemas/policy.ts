import { type Static, Type } from '@sinclair/typebox';
import { Nullable, Options, provenance, Time } from './common.js';

export const Declaration = Type.Object({
  options: Options,
  replicas: Type.Array(Type.String(), { description: 'Labels of the live replicas that declare it' }),
  patchIgnored: Type.Boolean({ description: 'The patch does not fit, so these replicas run without it' }),
  patchProblem: Type.Optional(Type.String({ description: 'With patchIgnored: why the patch does not fit' })),
});
/** One distinct way in which a policy is declared. */
export type Declaration = Static<typeof Declaration>;

export const PatchedField = Type.Object({
  field: Type.String({ description: 'A dotted path, such as trip.consecutiveFailures' }),
  value: Type.Union([Type.Number(), Type.Boolean()]),
  ...provenance,
});
/** One option that an operator has changed. */
export type PatchedField = Static<typeof PatchedField>;

export const LivePatch = Type.Object({ options: Options, fields: Type.Array(PatchedField) });
/** An operator's changes: nested in `options`, and one by one in `fields`. */
export type LivePatch = Static<typeof LivePatch>;

/** What is known of any policy. `options` is the commonest declaration, with defaults and the patch applied. */
export const policyProperties = {
  name: Type.String(),
  options: Nullable(Options),
  declarations: Type.Array(Declaration, { description: 'Commonest first; the last known if no replica is live' }),
  replicas: Type.Integer({ description: 'How many live replicas declare it' }),
  patch: Nullable(LivePatch),
  counters: Type.Record(Type.String(), Type.Integer(), { description: "The fleet's running totals" }),
  now: Time,
};

export const PipelineInfo = Type.Pick(Type.Object(policyProperties), ['name', 'replicas', 'counters', 'now']);
/** A named pipeline, whose counters are `retries`, `timeouts`, `fallbacks` and `sheds`. */
export type PipelineInfo = Static<typeof PipelineInfo>;
