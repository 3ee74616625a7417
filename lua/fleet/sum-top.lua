-- Adds up some subjects' counts over several periods.
--
-- Keys   the sets: see top.lua
-- Args   the subjects
-- Reply  each subject's count

local batch = require('lib.batch')
local top = require('fleet.top')

local function sum_top(keys, _, subjects)
  local counts = {}
  for i = 1, #subjects do counts[i] = 0 end
  for _, key in ipairs(keys) do
    for i, score in ipairs(redis.call('ZMSCORE', key, unpack(subjects))) do
      if score then counts[i] = counts[i] + top.count_of(tonumber(score)) end
    end
  end
  return counts
end

return batch.run(sum_top)
