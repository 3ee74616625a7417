-- The heaviest subjects of some periods.
--
-- Keys   the sets: see top.lua
-- Args   how many subjects to take from each
-- Reply  JSON: each such subject's count, over the periods in which it was taken

local batch = require('lib.batch')
local top = require('fleet.top')

local function read_heaviest(keys, _, wanted)
  local counts = {}
  for _, key in ipairs(keys) do
    local heaviest = redis.call('ZRANGE', key, -wanted, -1, 'WITHSCORES')
    for i = 1, #heaviest, 2 do
      local subject, score = heaviest[i], tonumber(heaviest[i + 1])
      counts[subject] = (counts[subject] or 0) + top.count_of(score)
    end
  end
  return { cjson.encode(counts) }
end

return batch.run(read_heaviest)
