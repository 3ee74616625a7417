// Which tests check docs/guarantees.md. Each entry is a test file and a part of a test's title.

/** By the bold words that begin each promise. */
export const promises = {
  'A limit admits its number and no more': [
    ['limiter/concurrency', '8 processes racing 10,000 takes'],
    ['limiter/concurrency', 'a refusal by either rule spends from neither'],
  ],
  'A cached limiter admits only what Redis has charged': [
    ['limiter/cached', 'tokens are charged in advance'],
    ['limiter/cached', 'tokens are not spent after it ends'],
  ],
  'A cached limiter gives back what it does not spend': [
    ['limiter/cached', 'what is unspent goes back by itself'],
    ['limiter/cached-fleet', 'uneven replicas admit 99% of the limit'],
  ],
  'A cached limiter obeys an operator within 250 ms': [
    ['limiter/cached', 'takes effect as it is heard'],
    ['limiter/cached', 'takes effect within 250 ms'],
    ['limiter/cached', 'a patch does not wait for the heartbeat'],
  ],
  'A reserved slot has one owner': [
    ['limiter/reserve', 'replicas never share a slot'],
    ['limiter/model', 'work done at its slots never exceeds any bucket'],
    ['limiter/reserve', 'new slots follow the last one given'],
  ],
  'Slots that are all given back leave no debt': [['limiter/reserve', 'slots that are all given back leave no debt']],
  'Waiting starts no lockout': [['limiter/reserve', 'a take that waits starts no lockout']],
  'A calendar quota ends with its period': [
    ['limiter/calendar', 'a period runs from its first millisecond to its last'],
    ['limiter/calendar', 'clock picks the period'],
  ],
  'A wrong clock creates no capacity': [
    ['limiter/concurrency', 'an hour slow and an hour fast'],
    ['breaker/processes', 'an hour fast and an hour slow'],
    ['limiter/algorithms', 'a small step back'],
    ['limiter/algorithms', 'a step back of an hour'],
  ],
  'The fleet shares one circuit': [['breaker/processes', '8 processes share one threshold']],
  "A subject with 1% of a limiter's takes is listed": [['admin/top', 'every subject with 1% of the calls']],
  'A late outcome is ignored': [['breaker/recovery', 'outcomes of calls from before the trip']],
  'One `Retry-After` stops the fleet': [
    ['breaker/retry-after', 'one answer stops that subject on every replica'],
    ['breaker/retry-after', 'a late answer lengthens the open period'],
    ['breaker/retry-after', 'hold is left alone'],
    ['breaker/retry-after', 'only a Retry-After opened closes when the wait ends'],
  ],
  'A hold on a breaker covers its subjects': [
    ['breaker/operators', 'a hold on the breaker covers its subjects'],
    ['admin/breaker-subjects', 'a trip of all subjects needs no message'],
  ],
  'A bulkhead grants no more than its cap': [['bulkhead/processes', 'in arrival order, and never an 11th']],
  'A fair bulkhead serves by priority, then by tenant': [
    ['bulkhead/fair-model', 'follows the rules of fair order'],
    ['bulkhead/fair', 'is never refused, and gets the next place'],
    ['bulkhead/fair', 'no more commands with 10,000 waiters'],
  ],
  'A dead process frees its permits and probes': [
    ['breaker/processes', 'if it is killed another does'],
    ['bulkhead/processes', "a killed holder's permit is freed"],
  ],
  "An operator's change reaches every replica": [
    ['server/serve', 'a trip over HTTP stops every replica'],
    ['faults/network', 'with every message lost'],
  ],
  "Every operator's change has an audit record": [['admin/audit', 'no record, no change']],
  'A token that is removed from the tokens file stops working': [
    ['server/serve', 'no mistake in it keeps a removed token alive'],
  ],
  'Maintenance loses and repeats nothing': [
    ['faults/server', 'scripts flushed again and again'],
    ['faults/cluster', 'slots moved under load'],
    ['faults/resharding', 'a master joins, takes a slot and leaves'],
  ],
  'A call waits for Redis at most 5 times `timeoutMs`': [
    ['faults/slow-redis', 'old calls follow whenRedisDown'],
    ['faults/resharding', 'a slot that stays half moved'],
  ],
  "Your function's own value or error reaches you": [
    ['faults/server', 'killed, and restarted from its append-only file'],
    ['faults/server', 'frozen under traffic'],
    ['faults/server', 'out of memory'],
    ['faults/server', 'demoted to a replica'],
    ['faults/network', 'a black hole'],
    ['faults/tls', 'a TLS socket that fails twice'],
  ],
  'No take or failure is counted twice': [
    ['faults/network', 'before its reply, charges once'],
    ['breaker/races', 'a failure whose reply was lost'],
    ['faults/server', 'change nothing after the thaw'],
  ],
  'No policy starts a function whose signal has aborted': [
    ['composition/given-up', 'does not start a call that timed out while Redis decided'],
  ],
  'A write that may have been done is not repeated': [['policies/retry-table', 'is repeated only if that is safe']],
  'A bad argument is always an error': [['limiter/arguments', 'bad arguments are a ConfigError']],
  "Operators' changes stay in force": [
    ['docs/guarantees', 'all keep a trip and a ban'],
    ['limiter/outage', 'a replica that the subject never called'],
    ['docs/guarantees', 'patches and overrides outlast Redis'],
    ['limiter/remembered', 'a ban outlasts the reply to an earlier take'],
    ['limiter/remembered', 'a replica that starts after a ban'],
    ['limiter/remembered', 'set or lifted while a replica was cut off'],
    ['breaker/outage', 'a replica obeys holds from before it started'],
  ],
  'A shadow policy refuses only for a trip or a ban': [['client/declarations', 'shadow policies still refuse nothing']],
  'The event loop keeps turning': [
    ['limiter/outage', 'a loop of takes lives through a pause'],
    ['breaker/outage', 'a loop of calls lets timers run'],
    ['bulkhead/event-loop', 'a loop of calls lets timers run in an outage'],
  ],
  'A limiter goes on from the last usage that it saw': [
    ['limiter/outage', 'an outage admits about what was left'],
    ['limiter/outage', 'a spent login limit and a lockout both hold'],
    ['limiter/outage', 'a refusal that Redis gave stands'],
    ['limiter/remembered', 'stays cleared in an outage'],
  ],
  'A share follows demand': [
    ['limiter/outage', 'a subject whose calls all reach one replica'],
    ['limiter/outage', 'is served throughout'],
    ['limiter/outage', 'a quiet subject that is spread over the fleet'],
  ],
  'A call that fits the limit is not refused for being larger than a share': [
    ['limiter/outage', 'a call that costs more than a share is served'],
  ],
  'A full bulkhead stays full': [
    ['bulkhead/outages', '8 jobs under a cap of 2 run 2 at a time'],
    ['bulkhead/outages', 'waiters stay waiting for the first leaseMs'],
  ],
  'Evidence is not divided': [['breaker/outage', 'needs all the evidence']],
  'Replicas recover by themselves': [['faults/server', 'a client made while Redis is stopped']],
  'What a limiter admitted is charged': [
    ['limiter/outage', 'outages do not add up'],
    ['limiter/outage', 'is charged to a later window'],
    ['limiter/outage', 'a take whose reply was lost is not charged again'],
    ['limiter/outage', 'settling corrects the charge'],
  ],
  'A backlog does not hold up live calls': [['limiter/outage', 'a backlog is charged in pages']],
  'Recovery aborts no call': [['bulkhead/outages', 'a call with no room is not aborted']],
  'Nothing stays held': [
    ['bulkhead/outages', 'releases are delivered'],
    ['bulkhead/outages', 'its grant is released'],
    ['breaker/races', 'a probe whose grant was lost'],
    ['faults/network', 'leaves no permit held'],
    ['faults/network', 'leaves no probe held'],
  ],
  'Replicas find the new master by themselves': [
    ['faults/sentinel', 'Sentinel replaces a master'],
    ['faults/sentinel', 'a master that is still taking writes'],
    ['faults/cluster', 'a replica takes over'],
  ],
};

/** What the page says in tables and paragraphs, and the bounds that it links to. */
export const otherStatements = {
  'Not guaranteed': [
    ['breaker/consistency', 'with messages lost, a trip is seen within 250 ms'],
    ['bulkhead/processes', 'a holder paused past its lease is told'],
    ['faults/server', 'each key deleted in turn'],
  ],
  Detection: [
    ['faults/false-alarms', 'a burst of 50,000 calls'],
    ['faults/false-alarms', 'an event loop blocked for 1 s'],
    ['faults/cluster', 'degrades only its own keys'],
  ],
  'The three modes': [
    ['limiter/outage', 'replicas that know nothing of a subject'],
    ['limiter/outage', 'admits everything but a ban'],
    ['limiter/outage', 'admits nothing'],
    ['breaker/outage', 'an open circuit stays open'],
    ['breaker/outage', 'needs all the evidence'],
    ['docs/guarantees', 'each mode answers in its own way'],
    ['bulkhead/outages', 'half of the cap and of the queue'],
    ['bulkhead/outages', 'the permits that the local fallback granted'],
    ['bulkhead/outages', "'allow' aborts nothing"],
    ['bulkhead/outages', "'deny' refuses the waiters"],
  ],
  'What a replica remembers': [
    ['limiter/bounds', 'past 100,000 subjects'],
    ['limiter/bounds', 'a flood of subjects'],
    ['limiter/bounds', 'the bans and the holds of 20,000 subjects'],
    ['limiter/bounds', 'the latest 20,000 lockouts'],
    ['limiter/bounds', '20,000 refunds'],
    ['limiter/bounds', 'the latest 10,000 subjects of a bulkhead'],
    ['limiter/outage', 'the memory for outages is bounded in bytes'],
  ],
  'Lost writes': [
    ['docs/guarantees', 'a Redis that is behind undoes the last writes'],
    ['faults/server', 'killed, and restarted empty'],
    ['server/faults', 'what operators set survives a crash'],
    ['faults/server', 'refusing writes for want of replicas'],
  ],
};
