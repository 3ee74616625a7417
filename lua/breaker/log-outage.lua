-- Adds what one client knows of an outage to the fleet's log. Reports may come from any client, in any order.
--
-- Keys   outages       hash: each id to its record (JSON), and 'count:<group>' to the size of that group
--        outage-index  in lexical order: '<group>:<id>'. An id sorts before those of older outages
-- Spec   kept (in all), keptOfGroup, ttlMs
-- Args   id, and the record: group, name, subject, at, revision, cause, replica, error, by, failedProbes,
--        endedAt, endCause, and the refused and shadowRefused calls since this client's last report
-- Reply  nothing
--
-- Every outage is in the group 'all', and in one other: that of its breaker's own circuit, or of its subjects.

local batch = require('lib.batch')

local function remove_oldest(log_key, index_key, group)
  local entry = redis.call('ZREVRANGEBYLEX', index_key, '(' .. group .. ';', '(' .. group .. ':', 'LIMIT', 0, 1)[1]
  local id = entry:sub(#group + 2)
  for _, each in ipairs({ 'all', cjson.decode(redis.call('HGET', log_key, id)).group }) do
    redis.call('ZREM', index_key, each .. ':' .. id)
    if redis.call('HINCRBY', log_key, 'count:' .. each, -1) == 0 then redis.call('HDEL', log_key, 'count:' .. each) end
  end
  redis.call('HDEL', log_key, id)
end

local function insert(log_key, index_key, spec, id, record)
  redis.call('HSET', log_key, id, cjson.encode(record))
  redis.call('ZADD', index_key, 0, 'all:' .. id, 0, record.group .. ':' .. id)
  local in_all = redis.call('HINCRBY', log_key, 'count:all', 1)
  if redis.call('HINCRBY', log_key, 'count:' .. record.group, 1) > spec.keptOfGroup then
    remove_oldest(log_key, index_key, record.group)
  elseif in_all > spec.kept then
    remove_oldest(log_key, index_key, 'all')
  end
end

local function merge(record, report)
  record.refused = record.refused + report.refused
  record.shadowRefused = record.shadowRefused + report.shadowRefused
  record.failedProbes = math.max(record.failedProbes, report.failedProbes)
  record.endedAt = record.endedAt or report.endedAt
  record.endCause = record.endCause or report.endCause
  return record
end

return batch.run(function(keys, spec, args)
  local log_key, index_key = unpack(keys)

  -- If Redis has evicted one of the two keys, the other is of no use.
  if redis.call('EXISTS', log_key, index_key) == 1 then redis.call('UNLINK', log_key, index_key) end
  local stored = redis.call('HGET', log_key, args.id)
  if stored then
    redis.call('HSET', log_key, args.id, cjson.encode(merge(cjson.decode(stored), args.record)))
  else
    insert(log_key, index_key, spec, args.id, args.record)
  end
  redis.call('PEXPIRE', log_key, spec.ttlMs)
  redis.call('PEXPIRE', index_key, spec.ttlMs)
  return {}
end)
