-- One page of the operators' patches.
--
-- Keys   patches
-- Args   an HSCAN cursor
-- Reply  the next cursor, then policy and patch (JSON) in pairs

local batch = require('lib.batch')

local function read_patches(keys, _, cursor)
  local page = redis.call('HSCAN', keys[1], cursor, 'COUNT', 200)
  table.insert(page[2], 1, page[1])
  return page[2]
end

return batch.run(read_patches)
