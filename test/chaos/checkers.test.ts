import calculateSlot from 'cluster-key-slot';
import { describe, expect, test } from 'vitest';
import { namesIn } from './discover.js';

const client = (id, more = {}) => ({
  ...{ id, start: -5000, end: 100_000, fate: 'closed', output: '', stalls: [], events: [] },
  ...more,
});
const call = (op, start, end, more = {}) => ({
  ...{ op, start, end, client: 0, workload: 'w', policy: 'p', subject: 's', input: {}, result: {} },
  ...more,
});
const fault = (start, end, more = {}) => ({ start, end, disrupts: true, losesWrites: false, detail: {}, ...more });
const failover = (start, end) => ({ faults: [fault(start, end, { losesWrites: true })] });
const reading = (value) => ({ readings: [{ policy: 'p', subject: 's', value }] });
const firstClient = (more) => ({ clients: [client(0, more), client(1)] });
const killedAt = (end) => firstClient({ fate: 'killed', end });
const outage = (from, to) =>
  firstClient({
    events: [
      { name: 'degraded', at: from },
      { name: 'recovered', at: to },
    ],
  });

const ALLOWED = { allowed: true, degraded: false };
const REFUSED = { allowed: false, degraded: false };
const ALLOWED_ALONE = { allowed: true, degraded: true };
const UNAVAILABLE = { result: undefined, error: { code: 'STORE_UNAVAILABLE' } };

const charge = (cost, result) => call('charge', 0, 10, { input: { cost, base: 4 }, result });
const take = (at, result, input = {}) => call('take', at, at + 10, { input: { limit: 2, ...input }, result });
const reserve = (at, slot, result = ALLOWED) =>
  call('reserve', at, at + 10, { input: { slots: 2 }, result: { ...result, slot } });
const toldEnd = (start, end) => take(0, { ...ALLOWED, ends: { start, end } }, { periodEnd: 5000 });
const hold = (op, owner, start, end, more = {}) =>
  call(op, start, end, { client: owner, input: { cap: 1, leaseMs: 1000, askedAt: start }, ...more });
const attempt = (at, result, more = {}) => call('attempt', at, at + 10, { input: { staleMs: 250 }, result, ...more });

const burst = (at, counts, more = {}) =>
  call('burst', at, at + 10, {
    input: { limit: 1000, size: 100 },
    result: { admitted: 0, refused: 0, ...counts },
    ...more,
  });
const bursts = (count, at = 0) => Array.from({ length: count }, (_, i) => burst(at + i, { admitted: 100 }));
const refusedAt = (at) => burst(at, { refused: 100 }, { client: 1 });
const inWindow = (late) => call('windowed-burst', 0, 10, { result: { late } });
const lateRefusals = [refusedAt(100), refusedAt(1100)];

const twoCharges = [charge(1, ALLOWED), charge(4, ALLOWED_ALONE)];
const FROM_MEMORY = { ...ALLOWED_ALONE, atOnce: true };
/** A take in an outage, and two that show Redis back from 2 s on. */
const owed = (result) => [
  call('charge', 1000, 1001, { input: { cost: 1, base: 4 }, result }),
  ...[2000, 2600].map((at) => call('charge', at, at + 1, { subject: 'later', result: ALLOWED })),
];
const uncharged = (...faults) => ({ ...reading({ used: 0 }), faults });
const cut = (start, end, cuts = 'from-start') => fault(start, end, { cuts });
const leaving = (remaining) => take(0, { ...ALLOWED, remaining });
const seenWith = (active) => call('read-occupancy', 100, 110, { client: 1, result: { active, degraded: false } });
const startedAlone = hold('hold-permit', 1, 500, 900, { input: { cap: 1, leaseMs: 1000, alone: true } });
const readyAt = (start, at, ...events) => firstClient({ start, events: [...events, { name: 'ready', at }] });
const threeTakes = [0, 20, 40].map((at) => take(at, ALLOWED));
const twoHolders = [hold('hold-permit', 0, 0, 5000), hold('hold-permit', 1, 3000, 4000)];
const lostPermit = [hold('hold-permit', 0, 0, 5000, { result: { lost: 'expired' } })];
const acquired = [call('acquire', 0, 10, { input: { leaseMs: 1e6 } }), call('take', 50_000, 50_010, { client: 1 })];
const queued = (priority, start, end) =>
  call('acquire', start, end, { input: { priority }, result: { queuedAt: start + 10 } });
const urgent = (start, end, more = {}) =>
  call('acquire', start, end, { input: { priority: 1, maxQueue: 1 }, waitMs: 1000, ...more });
const FULL = { result: undefined, error: { code: 'BULKHEAD_FULL' } };
const capRead = (at, limit) => call('read-cap', at, at + 10, { input: { min: 1, max: 4 }, result: { limit } });
const streamed = (ending, outcome, resent = 0) => [
  call('release', 100, 900, { input: { ending, askedAt: 0 }, result: { outcome, resent } }),
];
const block = call('block', 0, 100, { input: { reason: 'why' } });
const told = call('retry-after', 0, 10, { input: { pauseMs: 1000 } });
const called = (at, result) => call('call-provider', at, at + 10, { client: 1, result });
const slow = [call('take', 0, 2500)];
const degraded = [take(10_000, ALLOWED_ALONE)];
const moving = (tag) => ({ faults: [fault(0, 20_000, { disrupts: false, detail: { slots: [calculateSlot(tag)] } })] });
const everyOp = [
  'charge',
  'take',
  'burst',
  'windowed-burst',
  'reserve',
  'hold-permit',
  'hold-probe',
  'attempt',
  'block',
].map((op) => call(op, 0, 1));

/** For each checker: whether it `finds` or `accepts` a history, what the history is, its calls, and the rest of it. */
const CASES = {
  'cached-charges': [
    ['accepts', 'the limit, all of it charged', bursts(10), reading({ used: 1000 })],
    ['finds', 'more than the limit', bursts(11)],
    ['finds', 'a take that was not charged', bursts(5), reading({ used: 499 })],
    [
      'accepts',
      'tokens whose charge a failover lost',
      bursts(11, 200),
      { ...failover(100, 205), ...reading({ used: 0 }) },
    ],
  ],
  'cached-returns': [
    ['accepts', 'nothing left unspent', bursts(5), reading({ used: 500 })],
    ['finds', 'tokens that never went back', bursts(5), reading({ used: 501 })],
    ['accepts', 'a refund lost in a fault', bursts(5), { faults: [fault(100, 200)], ...reading({ used: 600 }) }],
    ['accepts', "a killed client's block", bursts(2), { ...killedAt(100), ...reading({ used: 600 }) }],
    ['finds', 'a loss above its blocks', bursts(1), { ...killedAt(100), ...reading({ used: 900 }) }],
    ['accepts', 'refusals while others hold tokens', [...bursts(5), refusedAt(100), refusedAt(300)]],
    ['finds', 'refusals after they should be back', [...bursts(5), ...lateRefusals]],
    ['accepts', 'refusals with 99% admitted', [...bursts(9), burst(9, { admitted: 90 }), ...lateRefusals]],
    [
      'accepts',
      'tokens of a paused client',
      [...bursts(5), ...lateRefusals],
      firstClient({ stalls: [fault(50, 2000)] }),
    ],
  ],
  'cached-windows': [
    ['accepts', 'tokens of the present window', [inWindow(0)]],
    ['finds', 'a token of a window that has ended', [inWindow(1)]],
  ],
  'fair-order': [
    ['finds', 'a waiter passed by a lower priority', [queued(1, 0, 200), queued(0, 50, 100)]],
    ['accepts', 'a waiter passed by a higher priority', [queued(0, 0, 200), queued(1, 50, 100)]],
    ['accepts', 'a call that may have reached Redis first', [queued(1, 0, 200), queued(0, 5, 100)]],
    ['accepts', 'a waiter that a failover may have lost', [queued(1, 0, 200), queued(0, 50, 100)], failover(20, 40)],
  ],
  displacement: [
    ['finds', 'a top priority that is refused at once', [urgent(0, 10, FULL)]],
    ['accepts', 'one that waited its time out', [urgent(0, 1000, FULL)]],
    ['accepts', 'one that found the queue full of its own kind', [urgent(0, 100), urgent(20, 30, FULL)]],
  ],
  'adaptive-cap': [
    ['finds', 'a cap above its bounds', [capRead(0, 5)]],
    ['finds', 'a cap that rises under overload', [capRead(0, 1), capRead(50, 4)]],
    ['accepts', 'a cap that a failover lost', [capRead(0, 1), capRead(50, 4)], failover(5, 40)],
    ['finds', 'two holders after the cap fell to one', [capRead(-50, 1), ...twoHolders]],
    ['accepts', 'a holder from before it fell', [capRead(50, 1), ...twoHolders]],
  ],
  'stream-ends': [
    ['accepts', 'a whole body', streamed('finish', 'ab')],
    ['finds', 'a broken body that looks whole', streamed('break', 'a')],
    ['accepts', 'a permit lost in a failover', streamed('stall', 'LeaseLostError'), failover(5, 50)],
    ['finds', 'a permit lost for no reason', streamed('stall', 'LeaseLostError')],
    ['finds', 'a request sent again', streamed('break', 'TypeError', 1)],
    [
      'accepts',
      'a timeout in a pause',
      streamed('finish', 'AbortError'),
      firstClient({ stalls: [{ start: 0, end: 700 }] }),
    ],
  ],
  'charged-once': [
    ['accepts', 'an unanswered take that was not charged', twoCharges, reading({ used: 1 })],
    ['accepts', 'an unanswered take that was charged', twoCharges, reading({ used: 5 })],
    ['finds', 'a double charge that the total would hide', twoCharges, reading({ used: 2 })],
    ['finds', 'a lost charge', twoCharges, reading({ used: 4 })],
    ['accepts', 'a charge lost in a failover', twoCharges, { ...reading({ used: 4 }), ...failover(5, 50) }],
    ['finds', 'a charge lost before a failover', twoCharges, { ...reading({ used: 4 }), ...failover(20, 50) }],
    ['accepts', "an outage's take, charged late", owed(FROM_MEMORY), reading({ used: 1 })],
    ['finds', 'one that is never charged', owed(FROM_MEMORY), uncharged(cut(500, 1900))],
    ['finds', 'one that was in flight to a slow Redis', owed(ALLOWED_ALONE), uncharged(fault(500, 1900))],
    ['accepts', 'one that was in flight on a lost connection', owed(ALLOWED_ALONE), uncharged(cut(500, 1900))],
    ['accepts', 'one in flight at a hang-up', owed(ALLOWED_ALONE), { ...uncharged(), lags: [fault(500, 1900)] }],
    ['accepts', 'a late charge that a new fault may have cut', owed(FROM_MEMORY), uncharged(cut(2100, 2200))],
    ['finds', 'one that was due before that fault', owed(FROM_MEMORY), uncharged(cut(2700, 2800))],
    ['accepts', 'a late charge between resets', owed(FROM_MEMORY), uncharged(cut(500, 1900, 'at-times'))],
    ['accepts', "a killed client's late charge", owed(FROM_MEMORY).slice(0, 2), { ...uncharged(), ...killedAt(2100) }],
    ['finds', 'a charge for a refusal from memory', owed({ ...FROM_MEMORY, allowed: false }), reading({ used: 1 })],
    ['finds', 'a double charge in a failover', twoCharges, { ...reading({ used: 2 }), ...failover(5, 50) }],
  ],
  'stays-full': [
    ['finds', 'a start in a full bulkhead', [hold('hold-permit', 0, 0, 800), seenWith(1), startedAlone]],
    ['finds', 'one in a failover', [hold('hold-permit', 0, 0, 800), seenWith(1), startedAlone], failover(200, 900)],
    ['accepts', 'one after a holder ended', [hold('hold-permit', 0, 0, 400), seenWith(1), startedAlone]],
    [
      'accepts',
      'one by a replica that never saw it full',
      [hold('hold-permit', 0, 200, 800), seenWith(0), startedAlone],
    ],
  ],
  'event-loop': [
    ['accepts', 'answers that give way', [call('spin', 0, 500, { result: { longestMs: 11 } })]],
    ['finds', 'answers that do not', [call('spin', 0, 50, { result: { longestMs: 50 } })]],
  ],
  'retry-after': [
    ['accepts', 'a refusal, and a call once the time is over', [told, called(500, REFUSED), called(1000, ALLOWED)]],
    ['finds', 'a call that came too soon', [told, called(500, ALLOWED)]],
    ['accepts', 'such a call without Redis', [told, called(500, ALLOWED_ALONE)]],
    ['accepts', 'such a call if Redis never heard', [told, called(500, ALLOWED)], outage(5, 100)],
  ],
  limits: [
    ['accepts', 'the limit and a refusal', [take(0, ALLOWED), take(20, ALLOWED), take(40, REFUSED)]],
    ['finds', 'one too many', threeTakes],
    ['accepts', 'one too many, if a failover may have lost one', threeTakes, failover(0, 5)],
    ['finds', 'an early refusal', [take(0, ALLOWED), take(20, REFUSED), take(40, ALLOWED)]],
    ['accepts', 'a refusal after a lost reply', [take(0, ALLOWED), take(20, ALLOWED_ALONE), take(40, REFUSED)]],
    ['finds', 'usage that no take explains', [take(0, ALLOWED)], reading({ usedByRule: [2] })],
    [
      'accepts',
      'a late charge past one rule',
      [0, 20, 40].map((at) => take(at, ALLOWED_ALONE)),
      reading({ usedByRule: [3, 2] }),
    ],
    ['finds', 'one rule charged and not the other', [take(0, ALLOWED_ALONE)], reading({ usedByRule: [1, 0] })],
  ],
  'reserved-slots': [
    ['accepts', 'slots in order, and a refusal', [reserve(0, 0), reserve(20, 1), reserve(40, 0, REFUSED)]],
    ['accepts', 'a race in either order', [reserve(0, 1), reserve(5, 0)]],
    ['finds', 'a shared slot', [reserve(0, 0), reserve(20, 0)]],
    ['accepts', 'a shared slot, if a failover may have lost one', [reserve(0, 0), reserve(20, 0)], failover(0, 5)],
    ['finds', 'slots out of order', [reserve(0, 0, ALLOWED_ALONE), reserve(20, 1), reserve(40, 0)]],
    ['finds', 'a skipped slot', [reserve(0, 1)]],
    ['finds', 'an early refusal', [reserve(0, 0), reserve(20, 0, REFUSED)]],
    ['finds', 'a slot past maxWaitMs', [reserve(0, 0), reserve(20, 1), reserve(40, 2)]],
  ],
  'period-end': [
    ['accepts', 'the true end', [toldEnd(4995, 5005)]],
    ['finds', 'another', [toldEnd(5100, 5110)]],
  ],
  'outage-limits': [
    ['accepts', 'one limit', [0, 20].map((at) => take(at, ALLOWED_ALONE))],
    ['finds', 'more', [0, 20, 40].map((at) => take(at, ALLOWED_ALONE))],
    ['accepts', 'what was left', [leaving(1), take(20, ALLOWED_ALONE)]],
    ['finds', 'more than was left', [leaving(0), take(20, ALLOWED_ALONE)]],
    ['finds', "an admission under 'deny'", [take(0, ALLOWED_ALONE, { denies: true })]],
  ],
  'bulkhead-cap': [
    ['accepts', 'holders in turn', [hold('hold-permit', 0, 0, 100), hold('hold-permit', 1, 101, 200)]],
    ['finds', 'two holders at once', twoHolders],
    ['accepts', 'a holder paused past its lease', twoHolders, firstClient({ stalls: [{ start: 500, end: 3500 }] })],
    ['accepts', 'a holder cut off past its lease', twoHolders, outage(500, 3500)],
    ['finds', 'two holders before an outage', twoHolders, outage(3500, 4500)],
    ['accepts', 'a grant lost in a failover', twoHolders, failover(0, 100)],
  ],
  'probe-count': [
    ['accepts', 'probes in turn', [hold('hold-probe', 0, 0, 100), hold('hold-probe', 1, 101, 200)]],
    ['finds', 'two at once', [hold('hold-probe', 0, 0, 100), hold('hold-probe', 1, 50, 200)], outage(10, 90)],
  ],
  'permit-kept': [
    ['finds', "a live holder's loss", lostPermit],
    ['accepts', 'a loss after an outage', lostPermit, outage(500, 3500)],
  ],
  'nothing-held': [
    ['accepts', 'an empty bulkhead', acquired, reading({ held: 0 })],
    ['finds', 'a leak', acquired, reading({ held: 1 })],
    ['accepts', "a killed client's place", acquired, { ...reading({ held: 1 }), ...firstClient({ end: 20 }) }],
    ['finds', 'a leak long before a kill', acquired, { ...reading({ held: 1 }), ...firstClient({ end: 20_000 }) }],
    ['accepts', 'a release lost in a failover', acquired, { ...reading({ held: 1 }), ...failover(20, 50) }],
  ],
  'holds-and-bans': [
    ['finds', 'a call past a trip', [block, attempt(400, ALLOWED)]],
    ['accepts', 'a cached view that is still fresh', [block, attempt(300, ALLOWED)]],
    ['accepts', 'a trip lost in a failover', [block, attempt(400, ALLOWED)], failover(50, 200)],
    [
      'accepts',
      'a change that may have been made',
      [block, call('unblock', 200, 300, UNAVAILABLE), attempt(900, ALLOWED)],
    ],
    ['finds', 'a refusal after a reset', [call('unblock', 0, 100), attempt(400, REFUSED)]],
    ['accepts', 'an outage before the trip was seen', [block, attempt(400, ALLOWED_ALONE)]],
    ['finds', 'a trip that a later client did not read', [block, attempt(400, ALLOWED_ALONE)], readyAt(200, 300)],
    ['accepts', 'a client that is not ready yet', [block, attempt(400, ALLOWED_ALONE)], readyAt(200, 500)],
    [
      'accepts',
      'a client whose read may have failed',
      [block, attempt(400, ALLOWED_ALONE)],
      readyAt(200, 300, { name: 'degraded', at: 250 }),
    ],
    ['finds', 'a trip long before the outage', [block, attempt(4000, ALLOWED_ALONE)], readyAt(-200, -100)],
    [
      'accepts',
      'a trip with no calm since',
      [block, attempt(4000, ALLOWED_ALONE)],
      { ...readyAt(-200, -100), faults: [fault(50, 2000)] },
    ],
    ['finds', 'a trip forgotten in an outage', [block, attempt(400, REFUSED), attempt(500, ALLOWED_ALONE)]],
  ],
  audited: [
    ['accepts', 'a change with its record', [block], reading({ audited: ['why'] })],
    ['finds', 'a change without', [block], reading({ audited: [] })],
  ],
  'bounded-waits': [
    ['finds', 'a slow call', slow],
    ['accepts', 'a wait by choice', [call('acquire', 0, 2500, { waitMs: 2000 })]],
    ['accepts', "the client's own stall", slow, firstClient({ stalls: [{ start: 100, end: 2000 }] })],
    ['finds', 'a call far longer than the stall', slow, firstClient({ stalls: [{ start: 100, end: 200 }] })],
    ['accepts', 'the first connection', slow, firstClient({ start: 0 })],
    ['accepts', 'a moving slot', slow, moving('p:s')],
    ['finds', "a wait for another slot's move", slow, moving('other')],
    ['finds', 'a call with no answer', [call('take', 0, Infinity)]],
    ['accepts', "a killed client's last call", [call('take', 0, Infinity)], firstClient({ fate: 'killed' })],
  ],
  'no-false-outage': [
    ['accepts', 'an outage in a fault', degraded, { faults: [fault(9000, 11_000)] }],
    ['accepts', 'an outage on a slow machine', degraded, { lags: [{ start: 9700, end: 10_000 }] }],
    ['finds', 'a client that does not recover', degraded, { faults: [fault(0, 1000)] }],
    ['finds', "an outage from another slot's move", degraded, moving('other')],
  ],
  'outage-events': [
    ['accepts', 'an outage and its end', [], outage(0, 10)],
    ['finds', 'an end with no outage', [], firstClient({ events: [{ name: 'recovered', at: 0 }] })],
  ],
  'documented-errors': [
    ['accepts', 'a refusal', [call('acquire', 0, 1, UNAVAILABLE)]],
    ['finds', 'a take that throws', [call('take', 0, 1, UNAVAILABLE)]],
  ],
  'clean-exit': [
    ['accepts', 'a kill', [], firstClient({ fate: 'killed' })],
    ['finds', 'a crash', [], firstClient({ fate: 'crashed' })],
    ['finds', 'a process that stays', [], firstClient({ fate: 'hung' })],
    ['finds', 'a printed warning', [], firstClient({ output: 'MaxListenersExceededWarning' })],
  ],
  progress: [
    ['accepts', 'an answer of each kind', everyOp],
    ['finds', 'a kind with none', everyOp.slice(1)],
  ],
};

describe.each(namesIn('checkers'))('%s', (name) => {
  // A checker with no cases fails here.
  test.for(CASES[name])('%s %s', async ([verdict, , calls, rest]) => {
    const { default: checker } = await import(`./checkers/${name}.ts`);
    const history = { calls, clients: [client(0), client(1)], faults: [], lags: [], readings: [], ...rest };
    expect([...checker(history)].length > 0 ? 'finds' : 'accepts').toBe(verdict);
  });
});
