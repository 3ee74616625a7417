-- Proves that a node takes writes again. PING would not: it passes when Redis is out of memory or read-only.
--
-- Keys   a scratch key in a slot of that node, or none if it serves no slot
-- Reply  nothing

local batch = require('lib.batch')

local function probe(keys)
  if keys[1] then redis.call('SET', keys[1], '1', 'PX', '1000') end
  return {}
end

return batch.run(probe)
