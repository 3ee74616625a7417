-- Everything one replica has to say to a circuit: how its calls ended, and how many more are asking to start.
--
-- Keys   record, history
-- Spec   the trip rule's fields, openMs, maxOpenMs, probes, successesToClose, probeTimeoutMs, minimumReplicas
-- Args   name, subject, token (unique to this call), id and label (the replica's)
--        runs      calls in a row that ended alike, in order: generation, count, failed, slow, probe, error
--        released  ids of probes that ended with nothing to report
--        asks      calls waiting to start
--        heard     the last revision the replica has announced, if any
-- Reply  the record ('' if there is none), probes granted (their ids are '<token>:1' and up), changes made,
--        then the changes that may be news to the replica, oldest first, ending with those made

--#include breaker/trip

local function release(record, id)
  record.probes = filter(record.probes, function(probe) return probe.id ~= id end)
end

local function open(circuit, cause, open_ms, run, now)
  enter(circuit, {
    to = 'open', cause = cause, at = now, openMs = open_ms, openUntil = now + open_ms,
    replica = circuit.args.label, error = run.error,
  })
end

local function report(circuit, rules, run, now)
  local record = circuit.record
  if run.generation ~= record.generation or record.hold then return end

  if record.state == 'closed' then
    local cause = count_run(record, rules, run, circuit.args.id, now)
    if cause then open(circuit, cause, rules.openMs, run, now) end
  elseif run.failed or run.slow then
    local doubled = math.max(rules.openMs, 2 * (record.openMs or 0))
    open(circuit, run.failed and 'probe-failed' or 'probe-slow', math.min(doubled, rules.maxOpenMs), run, now)
  else
    release(record, run.probe)
    record.successes = (record.successes or 0) + 1
    if record.successes >= rules.successesToClose then
      enter(circuit, { to = 'closed', cause = 'probes-succeeded', at = now })
    end
  end
end

local function grant_probes(record, rules, args, now)
  if record.state ~= 'half-open' then return 0 end
  -- At least one, since a patch may have lowered successesToClose to what has been reached already.
  local needed = math.max(1, rules.successesToClose - (record.successes or 0))
  local probes = record.probes or {}
  local granted = math.min(args.asks, math.min(rules.probes, needed) - #probes)
  if granted <= 0 then return 0 end
  for n = 1, granted do table.insert(probes, { id = args.token .. ':' .. n, at = now, forMs = rules.probeTimeoutMs }) end
  record.probes = probes
  return granted
end

return run_batch(function(keys, rules, args, now)
  local circuit = load_circuit(keys, args, now)
  -- With no record, every outcome is from a generation that is gone.
  if not circuit.stored and args.asks == 0 then return { '', 0, 0 } end
  local record = circuit.record
  local unheard = math.min(record.revision - (args.heard or record.revision), HISTORY_LENGTH)
  local missed = unheard > 0 and redis.call('LRANGE', keys[2], 0, unheard - 1) or {}

  advance(circuit, now)
  forget_old_calls(record, rules, now)
  if args.asks > 0 or args.runs[1] then note_caller(record, rules, args.id, now) end
  for _, id in ipairs(args.released) do release(record, id) end
  for _, run in ipairs(args.runs) do report(circuit, rules, run, now) end
  local granted = grant_probes(record, rules, args, now)

  local text, made = save(circuit, now)
  local reply = { text, granted, #made }
  for i = #missed, 1, -1 do table.insert(reply, missed[i]) end
  for _, change in ipairs(made) do table.insert(reply, change) end
  return reply
end)
