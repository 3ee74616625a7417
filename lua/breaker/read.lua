-- Reads a circuit for an operator, and changes nothing.
--
-- Keys   record, history
-- Args   how many entries of the history to give
-- Reply  now, the record ('' if there is none), then those entries, newest first

--#include lib/batch

return run_batch(function(keys, _, count, now)
  local entries = count > 0 and redis.call('LRANGE', keys[2], 0, count - 1) or {}
  return { now, redis.call('GET', keys[1]) or '', unpack(entries) }
end)
