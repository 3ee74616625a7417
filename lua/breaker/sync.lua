-- Records how one replica's calls ended, and grants probes to its calls that are waiting to start.
--
-- Keys   record, history
-- Spec   the rules: see rulesOf in client/breaker/options.ts
-- Args   name, subject, token (unique to this call), id and label (the replica's)
--        runs      calls in a row that ended alike, in order: generation, count, failed, slow, probe, error,
--                  retryAfterMs
--        released  ids of probes that ended with nothing to report
--        asks      calls waiting to start
--        heard     the last revision that the replica's listeners were told of, if any
--        resetAt   when an operator last reset all of the breaker's subjects, if this is one of them
-- Reply  the record ('' if there is none), probes granted (their ids are '<token>:1' and up), changes made,
--        then the changes that the replica may have missed, oldest first, ending with those made

local batch = require('lib.batch')
local circuits = require('breaker.record')
local trip = require('breaker.trip')

-- Retry-After counts in seconds, so pauses that differ by less than this are the same pause.
local SAME_PAUSE_MS = 1000

local function release(record, id)
  record.probes = circuits.filter(record.probes, function(probe) return probe.id ~= id end)
end

local function open(circuit, cause, open_ms, run, now)
  circuits.enter(circuit, {
    to = 'open', cause = cause, at = now, openMs = open_ms, openUntil = now + open_ms,
    replica = circuit.args.label, error = run.error,
  })
end

local function report(circuit, rules, run, now)
  local record = circuit.record
  -- A call's outcome is ignored if the circuit changed state while it ran.
  if run.generation ~= record.generation or record.hold then return end

  if record.state == 'closed' then
    local cause = trip.count_run(record, rules, run, circuit.args.id, now)
    if cause then open(circuit, cause, rules.openMs, run, now) end
  elseif run.failed or run.slow then
    local doubled = math.max(rules.openMs, 2 * (record.openMs or 0))
    open(circuit, run.failed and 'probe-failed' or 'probe-slow', math.min(doubled, rules.maxOpenMs), run, now)
  else
    release(record, run.probe)
    record.successes = (record.successes or 0) + 1
    if record.successes >= rules.successesToClose then
      circuits.enter(circuit, { to = 'closed', cause = 'probes-succeeded', at = now })
    end
  end
end

-- The dependency has said when to come back. That is so whichever generation the call began in.
local function obey_retry_after(circuit, run, now)
  local record = circuit.record
  local open_until = now + run.retryAfterMs
  if record.hold or (record.openUntil or 0) >= open_until then return end
  local open_since = record.state == 'open' and record.since
  -- Every call that was running hears of the same pause. A change for each would flood the history and the fleet.
  if open_since and math.max(now - record.lastTrip.at, open_until - record.openUntil) < SAME_PAUSE_MS then
    record.openUntil = open_until
    return
  end
  -- After an operator's timed trip there has been no open period, but the probes are still owed.
  if record.state == 'half-open' then record.openMs = record.openMs or 0 end
  circuits.enter(circuit, {
    to = 'open', cause = 'retry-after', at = now, openUntil = open_until,
    replica = circuit.args.label, error = run.error,
  })
  record.since = open_since or now
end

local function has_retry_after(runs)
  for _, run in ipairs(runs) do
    if run.retryAfterMs then return true end
  end
  return false
end

-- A reset of all subjects closes those that are indexed. This catches the rest, and the counts of closed ones.
local function apply_reset(circuit, reset_at, now)
  local record = circuit.record
  -- A reset in the future means that the clock stepped back. It would then close every circuit that opens.
  if record.hold or reset_at > now then return end
  if record.state == 'closed' then
    if record.at < reset_at then circuits.clear_counts(record) end
  elseif (record.lastTrip and record.lastTrip.at or record.since) < reset_at then
    circuits.enter(circuit, { to = 'closed', cause = 'reset', at = now })
  end
end

local function grant_probes(record, rules, args, now)
  if record.state ~= 'half-open' then return 0 end
  -- At least one, since a patch may have lowered successesToClose to what has been reached already.
  local needed = math.max(1, rules.successesToClose - (record.successes or 0))
  local probes = record.probes or {}
  local granted = math.min(args.asks, math.min(rules.probes, needed) - #probes)
  if granted <= 0 then return 0 end
  for n = 1, granted do
    table.insert(probes, { id = args.token .. ':' .. n, at = now, forMs = rules.probeTimeoutMs })
  end
  record.probes = probes
  return granted
end

return batch.run(function(keys, rules, args, now)
  local circuit = circuits.load(keys, args, now)
  -- With no record, every outcome is from a generation that is gone.
  if not circuit.stored and args.asks == 0 and not has_retry_after(args.runs) then return { '', 0, 0 } end
  local record = circuit.record
  local unheard = math.min(record.revision - (args.heard or record.revision), circuits.HISTORY_LENGTH)
  local missed = unheard > 0 and redis.call('LRANGE', keys[2], 0, unheard - 1) or {}

  if args.resetAt then apply_reset(circuit, args.resetAt, now) end
  circuits.advance(circuit, now)
  trip.forget_old_calls(record, rules, now)
  if args.asks > 0 or args.runs[1] then trip.note_caller(record, rules, args.id, now) end
  for _, id in ipairs(args.released) do release(record, id) end
  for _, run in ipairs(args.runs) do
    report(circuit, rules, run, now)
    if run.retryAfterMs then obey_retry_after(circuit, run, now) end
  end
  local granted = grant_probes(record, rules, args, now)

  local text, made = circuits.save(circuit, now)
  local reply = { text, granted, #made }
  for i = #missed, 1, -1 do table.insert(reply, missed[i]) end
  for _, change in ipairs(made) do table.insert(reply, change) end
  return reply
end)
