-- An operator's command for all of a breaker's subjects. Their records are in other slots, so it has one of its own,
-- which replicas apply on top of each subject's: revision, hold, and resetAt (the time of the latest reset).
-- Only an import sets a hold here. An operator's own command holds the breaker, which covers its subjects.
--
-- Keys   that record
-- Args   name, resetsSubjects, and the command: see hold.lua
-- Reply  the hold that it found (JSON, or ''), then the new record, unless that hold was not the expected one

local batch = require('lib.batch')
local clock = require('lib.clock')
local holds = require('breaker.hold')

-- As long as an idle circuit lives, so that a reset reaches a subject that is not called until later.
local KEEP_MS = 24 * 3600 * 1000

return batch.run(function(keys, _, args, now)
  local record = cjson.decode(redis.call('GET', keys[1]) or '{"revision":0}')
  local hold = record.hold
  if hold and hold.expiresAt and now >= hold.expiresAt then hold = nil end
  local found = hold and cjson.encode(hold) or ''
  if not holds.is_expected(hold, args) then return { found } end

  hold = holds.set_by(args, now)
  record.hold = hold
  record.revision = math.max(record.revision + 1, clock.redis_now)
  if args.resetsSubjects then record.resetAt = now end
  local text = cjson.encode(record)
  if hold and not hold.expiresAt then
    redis.call('SET', keys[1], text)
  else
    local held_for_ms = hold and math.max(hold.expiresAt - now, 0) or 0
    redis.call('SET', keys[1], text, 'PX', clock.ttl_ms(held_for_ms + KEEP_MS))
  end
  batch.publish({ type = 'subjects', name = args.name, record = record })
  return { found, text }
end)
