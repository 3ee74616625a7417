-- Sets or removes the mark of one hold, override or ban.
--
-- Keys   marks, mark-expiry, names, seen
-- Args   policy, mark, set (false to remove), expiresAt (absent for never)
-- Reply  nothing

local batch = require('lib.batch')
local clock = require('lib.clock')
local marks = require('fleet.marks')

local function mark(key_list, _, args)
  local keys = marks.name_keys(key_list)
  if args.set then
    marks.set(keys, args.policy, args.mark, args.expiresAt, clock.redis_now)
  else
    marks.remove(keys, args.mark)
  end
  return {}
end

return batch.run(mark)
