-- The whole of some small hashes.
--
-- Keys   the hashes
-- Reply  JSON: for each hash, a list of its fields and values in turn, or {} if it is empty

local batch = require('lib.batch')

local function read_hashes(keys)
  local hashes = {}
  for i, key in ipairs(keys) do hashes[i] = redis.call('HGETALL', key) end
  return { cjson.encode(hashes) }
end

return batch.run(read_hashes)
