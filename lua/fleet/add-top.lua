-- Adds one replica's counts to the fleet's heaviest subjects.
--
-- Keys   the set of one outcome and period: see top.lua
-- Spec   how long the set is kept, in milliseconds
-- Args   subjects (distinct), counts (in the same order)
-- Reply  nothing

local batch = require('lib.batch')
local top = require('fleet.top')

-- A count is too low by at most the set's total divided by this.
local CAPACITY = 4096

local function add_top(keys, ttl_ms, args)
  local key = keys[1]

  local is_full = redis.call('ZCARD', key) >= CAPACITY
  local lowest = is_full and redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2] or 0
  local first_score = top.inherit(lowest)
  local entries = {}
  for i, subject in ipairs(args.subjects) do
    local score = redis.call('ZSCORE', key, subject) or first_score
    entries[2 * i - 1] = string.format('%d', top.add(score, args.counts[i]))
    entries[2 * i] = subject
  end
  redis.call('ZADD', key, unpack(entries))
  redis.call('ZREMRANGEBYRANK', key, 0, -CAPACITY - 1)
  redis.call('PEXPIRE', key, ttl_ms)
  return {}
end

return batch.run(add_top)
