-- Forgets usage and lockouts. The keys of a subject's members cannot be named until the index has been read,
-- so the caller comes back with them until none is left.
--
-- Keys   members, then every key to delete
-- Args   members (those whose keys are among them), notice? (name, subject, member?, from?)
-- Reply  some of the members still listed

local batch = require('lib.batch')

local function reset(keys, _, args, now)
  local members_key, members, notice = keys[1], args.members, args.notice
  if #keys > 1 then redis.call('UNLINK', unpack(keys, 2)) end
  if #members > 0 then redis.call('ZREM', members_key, unpack(members)) end
  -- Replicas remember refusals and lockouts for an outage, and must forget them too.
  if notice then
    notice.type, notice.reset, notice.at = 'limiter', true, now
    batch.publish(notice)
  end
  return redis.call('ZRANGE', members_key, 0, 49)
end

return batch.run(reset)
