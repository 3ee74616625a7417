-- Counts a breaker's subjects from the indexes, and changes nothing.
--
-- Keys   open-expiry (see index.lua), marks, mark-expiry
-- Args   prefix (of the marks of its subjects' holds), sampleSize, sampleAt (from 0 to 1)
-- Reply  how many are not closed, how many are held, how many are both, then a sample of the first kind, encoded

local batch = require('lib.batch')
local clock = require('lib.clock')

local PAGE_SIZE = 1000

-- Heartbeats remove lapsed marks only a few at a time, so each mark's end is checked.
local function count_holds(keys, prefix, now)
  local open_key, marks_key, expiry_key = unpack(keys)
  local held, tripped = 0, 0
  local from = '[' .. prefix
  while true do
    local marks = redis.call('ZRANGEBYLEX', marks_key, from, '(' .. prefix .. '~', 'LIMIT', 0, PAGE_SIZE)
    if not marks[1] then return held, tripped end
    local subjects = {}
    for i, mark in ipairs(marks) do subjects[i] = mark:sub(#prefix + 1) end
    local ends = redis.call('ZMSCORE', expiry_key, unpack(marks))
    local open = redis.call('ZMSCORE', open_key, unpack(subjects))
    for i = 1, #marks do
      if not ends[i] or now < tonumber(ends[i]) then
        held = held + 1
        if open[i] then tripped = tripped + 1 end
      end
    end
    from = '(' .. marks[#marks]
  end
end

return batch.run(function(keys, _, args, now)
  local held, tripped = count_holds(keys, args.prefix, now)
  local open = redis.call('ZCOUNT', keys[1], clock.redis_now + 1, '+inf')
  local size = math.min(open, args.sampleSize)
  if size == 0 then return { open, held, tripped } end
  -- Ranks are counted from the end, since the entries that have expired come first.
  local last = -1 - math.floor(args.sampleAt * (open - size + 1))
  return { open, held, tripped, unpack(redis.call('ZRANGE', keys[1], last - size + 1, last)) }
end)
