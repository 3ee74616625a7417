-- Reads a record, and changes nothing.
--
-- Keys   the record; then its history, if that is wanted
-- Args   how many entries of the history to give
-- Reply  now, the record ('' if there is none), its TTL (-1 for none), then those entries, newest first

local batch = require('lib.batch')

return batch.run(function(keys, _, count, now)
  local record = redis.call('GET', keys[1])
  if not record then return { now, '', -1 } end
  local entries = count > 0 and redis.call('LRANGE', keys[2], 0, count - 1) or {}
  return { now, record, redis.call('PTTL', keys[1]), unpack(entries) }
end)
