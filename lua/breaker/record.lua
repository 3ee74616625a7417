-- A circuit's stored state, and its transitions. The record is one JSON string, so it is there whole or not at all.
--
-- state, since       'closed', 'open' or 'half-open', and when that began
-- generation         new with each change of state; made from a caller's unique token, so it never repeats
-- revision           orders generations; starts at Redis's time, so it keeps rising when a record is lost
-- at                 when the record was last brought up to date
-- openMs, openUntil  the length of the latest open period, and the end of the current one. A circuit that only a
--                    Retry-After opened has no openMs
-- hold               an operator's: type ('trip' or 'bypass'), reason, by, since, expiresAt
-- probes, successes  half-open: the running probes (id, at, forMs), and how many have succeeded
-- streak, windowMs, buckets, callers, failers   see trip.lua; only callers outlasts a transition
-- lastTrip           at, cause, replica, error
-- outage             while not closed: the trip that began the outage, with its revision and by, and failedProbes.
--                    Each change from that trip to the closing has a copy
-- hasHistory         the history key exists, and needs its TTL renewed with the record's
--
-- cjson cannot tell an empty list from an empty object, so an empty list is always nil.

local batch = require('lib.batch')
local clock = require('lib.clock')

local IDLE_TTL_MS = 24 * 3600 * 1000
local HISTORY_LENGTH, SUBJECT_HISTORY_LENGTH = 100, 10
local TIMED_LISTS = { 'probes', 'buckets', 'callers', 'failers' }

-- The entries to keep, or nil if there are none.
local function filter(list, keep)
  if not list then return nil end
  local kept = {}
  for _, entry in ipairs(list) do
    if keep(entry) then kept[#kept + 1] = entry end
  end
  return kept[1] and kept
end

-- Returns a circuit: the record, together with this call's keys, its arguments and the changes that it makes.
-- `args` has the name, the subject and the call's token.
local function load(keys, args, now)
  local stored = redis.call('GET', keys[1])
  local record = stored and cjson.decode(stored)
    or { state = 'closed', since = now, at = now, generation = args.token, revision = clock.redis_now }
  return { keys = keys, args = args, stored = stored, record = record, changes = {} }
end

-- When time alone ends this generation, if it does.
local function end_of(record)
  if record.hold then return record.hold.expiresAt end
  return record.openUntil
end

local PROBE_CAUSES = { ['probe-failed'] = true, ['probe-slow'] = true }

-- The outage that a change begins, continues or ends, as a new table. Nil if there is none, or its start is not known.
local function outage_of(record, change)
  local start = change.from == 'closed' and change.to == 'open' and change
    or change.from ~= 'closed' and (record.outage or record.lastTrip)
  if not start or PROBE_CAUSES[start.cause] then return nil end
  return {
    at = start.at, revision = start.revision, cause = start.cause, replica = start.replica, error = start.error,
    by = start.by, failedProbes = (start.failedProbes or 0) + (PROBE_CAUSES[change.cause] and 1 or 0),
  }
end

-- Forgets what the trip rule has counted.
local function clear_counts(record)
  record.streak = nil
  record.buckets = nil
  record.failers = nil
end

-- Starts a generation. `change` has to, cause and at; it may have hold, openMs, openUntil, and who brought it about.
local function enter(circuit, change)
  local record = circuit.record
  change.from = record.state
  change.revision = record.revision + 1
  change.generation = circuit.args.token .. '.' .. #circuit.changes
  if change.to ~= 'closed' then change.openMs = change.openMs or record.openMs end

  record.state = change.to
  record.since = change.at
  record.generation = change.generation
  record.revision = change.revision
  record.hold = change.hold
  record.openMs = change.openMs
  record.openUntil = change.openUntil
  record.probes = nil
  record.successes = nil
  clear_counts(record)
  record.hasHistory = true
  change.outage = outage_of(record, change)
  record.outage = change.to ~= 'closed' and change.outage or nil
  if change.to == 'open' then
    record.lastTrip = { at = change.at, cause = change.cause, replica = change.replica, error = change.error }
  end
  table.insert(circuit.changes, change)
end

-- When the clock steps back, every stored time is moved back with it, so each wait keeps the length it had left.
local function rewind(record, ms)
  if record.openUntil then record.openUntil = record.openUntil - ms end
  if record.hold and record.hold.expiresAt then record.hold.expiresAt = record.hold.expiresAt - ms end
  for _, list in ipairs(TIMED_LISTS) do
    for _, entry in ipairs(record[list] or {}) do entry.at = entry.at - ms end
  end
end

-- Applies what time alone changes.
local function advance(circuit, now)
  local record = circuit.record
  if now < record.at then rewind(record, record.at - now) end
  record.at = now
  local ends_at = end_of(record)
  if ends_at and now >= ends_at then
    -- After a Retry-After alone there is nothing to probe for: the dependency said when to come back.
    local needs_probes = record.state == 'open' and (record.hold or record.openMs)
    enter(circuit, {
      to = needs_probes and 'half-open' or 'closed',
      cause = record.hold and 'hold-expired' or 'open-elapsed',
      at = ends_at,
    })
  end
  record.probes = filter(record.probes, function(probe) return now - probe.at < probe.forMs end)
end

-- Writes the record, then logs and publishes its changes. Returns the record and the list of changes, as JSON.
local function save(circuit, now)
  local record, args = circuit.record, circuit.args
  local record_key, history_key = unpack(circuit.keys)
  local text = cjson.encode(record)
  local endless = record.hold and not record.hold.expiresAt
  local ttl = clock.ttl_ms(math.max((end_of(record) or now) - now, record.windowMs or 0) + IDLE_TTL_MS)
  if endless then redis.call('SET', record_key, text) else redis.call('SET', record_key, text, 'PX', ttl) end

  local entries = {}
  for i, change in ipairs(circuit.changes) do
    entries[i] = cjson.encode(change)
    redis.call('LPUSH', history_key, entries[i])
    redis.call('LTRIM', history_key, 0, (args.subject and SUBJECT_HISTORY_LENGTH or HISTORY_LENGTH) - 1)
    change.type, change.name, change.subject = 'breaker', args.name, args.subject
    batch.publish(change)
  end
  if endless then
    redis.call('PERSIST', history_key)
  elseif record.hasHistory then
    redis.call('PEXPIRE', history_key, ttl)
  end
  return text, entries
end

return {
  HISTORY_LENGTH = HISTORY_LENGTH,
  filter = filter,
  load = load,
  clear_counts = clear_counts,
  enter = enter,
  advance = advance,
  save = save,
}
