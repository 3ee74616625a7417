-- How many members some sorted sets have.
--
-- Keys   the sets
-- Reply  the size of each

local batch = require('lib.batch')

local function read_sizes(keys)
  local sizes = {}
  for i, key in ipairs(keys) do sizes[i] = redis.call('ZCARD', key) end
  return sizes
end

return batch.run(read_sizes)
