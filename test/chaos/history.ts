import calculateSlot from 'cluster-key-slot';
import { overlapMs, overlaps, type Span } from './time.js';

/** What a workload says about a call before it makes it. */
export interface Intent {
  op: string;
  policy: string;
  subject: string;
  /** How long the call may wait by its own choice, as in a queue. */
  waitMs?: number;
  /** Whatever a checker must know: a cost, a limit, a cap. */
  input?: Fields;
}

// biome-ignore lint/suspicious/noExplicitAny: only a workload and its checker know the fields of an operation.
export type Fields = Record<string, any>;

/** `end` is `Infinity` for a call that was never answered. */
export interface Call extends Intent, Span {
  client: number;
  workload: string;
  input: Fields;
  result?: Fields;
  error?: { code: string; message: string };
}

/** One client process, from its start to its exit. */
export interface Client extends Span {
  id: number;
  /** `closed` and `killed` are on the runner's orders. A client that is `hung` did not exit when it was closed. */
  fate: 'closed' | 'killed' | 'crashed' | 'hung';
  output: string;
  /** When its event loop did not run: it was busy, paused, or waiting for a core. */
  stalls: Span[];
  /** `ready` is when `gear.ready()` resolved. */
  events: { name: 'ready' | 'degraded' | 'recovered' | 'warning'; at: number; detail: Fields }[];
}

export interface FaultRecord extends Span {
  name: string;
  /** Clients may find Redis down. */
  disrupts: boolean;
  /** Redis may forget a write that it answered during this fault. */
  losesWrites: boolean;
  /** It loses requests or replies: in one stretch from its start, or at any moments in it, even after a recovery. */
  cuts?: 'from-start' | 'at-times' | undefined;
  /** What the fault chose. `slots` are the Cluster slots that it moved. */
  detail: Fields;
}

export interface History {
  calls: Call[];
  clients: Client[];
  faults: FaultRecord[];
  /** When a server, or the process that runs the proxies, was slow to answer a ping. */
  lags: Span[];
  /** What each workload's `inspect` read from Redis once all calls had ended. */
  readings: { policy: string; subject: string; value: Fields }[];
}

export const clientOf = ({ clients }: History, call: Call) => clients.find(({ id }) => id === call.client) as Client;

export const callsTo = ({ calls }: History, ...ops: string[]) => calls.filter(({ op }) => ops.includes(op));

export const isDegraded = ({ result, error }: Call) => result?.degraded === true || error?.code === 'STORE_UNAVAILABLE';

export const slotOf = ({ policy, subject }: Pick<Call, 'policy' | 'subject'>) => calculateSlot(`${policy}:${subject}`);

/** A call cannot outlast its process. */
export const spanOf = (history: History, call: Call): Span => ({
  start: call.start,
  end: Math.min(call.end, clientOf(history, call).end),
});

export const mayBeLost = ({ faults }: History, span: Span) =>
  faults.some((fault) => fault.losesWrites && overlaps(fault, span));

/** The length of a span, less every stall in it. */
export const runningMs = (stalls: Span[], span: Span) =>
  stalls.reduce((ms, stall) => ms - overlapMs(stall, span), span.end - span.start);

/** From each `degraded` event of a client to its next `recovered`. */
export function outagesOf({ events }: Client): Span[] {
  const recoveryAfter = (at: number) => events.find((event) => event.name === 'recovered' && event.at >= at);
  return events
    .filter(({ name }) => name === 'degraded')
    .map(({ at }) => ({ start: at, end: recoveryAfter(at)?.at ?? Infinity }));
}

/** Groups calls by policy and subject, each group in order of starting. */
export function bySubject({ readings }: History, calls: Call[]) {
  const keyOf = ({ policy, subject }: { policy: string; subject: string }) => `${policy}:${subject}`;
  const values = new Map(readings.map((reading) => [keyOf(reading), reading.value]));
  const groups = new Map<string, { name: string; calls: [Call, ...Call[]]; reading: Fields | undefined }>();
  for (const call of calls.toSorted((a, b) => a.start - b.start)) {
    const name = keyOf(call);
    const group = groups.get(name);
    if (group) group.calls.push(call);
    else groups.set(name, { name, calls: [call], reading: values.get(name) });
  }
  return [...groups.values()];
}
