-- Reads one group of the log of outages, newest first, and changes nothing.
--
-- Keys   outages, outage-index: see log-outage.lua
-- Args   group, after (an id, or ''), count, suffix (only the ids that end with it; absent for all)
-- Reply  the records (JSON)

local batch = require('lib.batch')

return batch.run(function(keys, _, args)
  local log_key, index_key = unpack(keys)
  local group, suffix = args.group, args.suffix

  -- A search by suffix reads the whole of one breaker's group, which is bounded.
  local from, to = '(' .. group .. ':' .. args.after, '(' .. group .. ';'
  local reply = {}
  for _, entry in ipairs(redis.call('ZRANGEBYLEX', index_key, from, to, 'LIMIT', 0, suffix and -1 or args.count)) do
    local id = entry:sub(#group + 2)
    local record = (not suffix or id:sub(-#suffix) == suffix) and redis.call('HGET', log_key, id)
    if record then reply[#reply + 1] = record end
    if #reply == args.count then break end
  end
  return reply
end)
