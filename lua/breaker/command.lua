-- An operator's order: hold a circuit open, hold it closed, or close it and clear its hold and counts.
--
-- Keys   record, history
-- Args   name, subject, token (unique to this call), action ('trip', 'bypass' or 'reset'), forMs, reason, by
-- Reply  now, the record before ('' if there was none), the record after, then the changes made, oldest first

--#include breaker/record

return run_batch(function(keys, _, args, now)
  local action, reason, by = args.action, args.reason, args.by
  local hold
  if action ~= 'reset' then
    hold = { type = action, reason = reason, by = by, since = now, expiresAt = args.forMs and now + args.forMs }
  end

  local circuit = load_circuit(keys, args, now)
  advance(circuit, now)
  enter(circuit, {
    to = action == 'trip' and 'open' or 'closed', cause = action, at = now, hold = hold, reason = reason, by = by,
  })
  local after, made = save(circuit, now)
  return { now, circuit.stored or '', after, unpack(made) }
end)
