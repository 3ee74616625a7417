-- The replicas that have vanished lately. Some may have come back since.
--
-- Keys   replicas, profiles, vanished, vanished-profiles, manifests
-- Args   the most to list from each index
-- Reply  for each: its id, when its heartbeat lapsed, its profile (JSON), and its manifest ('' if it has none)

local batch = require('lib.batch')
local clock = require('lib.clock')
local vanished = require('fleet.vanished')

local function read_vanished(keys, _, count)
  local replicas_key, profiles_key, vanished_key, vanished_profiles_key, manifests_key = unpack(keys)
  local redis_now = clock.redis_now
  local reply = {}

  local function list(index_key, hash_key)
    local since = redis_now - vanished.KEPT_MS
    local lapsed = redis.call('ZRANGE', index_key, redis_now, since, 'BYSCORE', 'REV', 'LIMIT', 0, count, 'WITHSCORES')
    for i = 1, #lapsed, 2 do
      local id = lapsed[i]
      local profile = redis.call('HGET', hash_key, id)
      if profile then
        reply[#reply + 1] = id
        reply[#reply + 1] = tonumber(lapsed[i + 1])
        reply[#reply + 1] = profile
        reply[#reply + 1] = redis.call('HGET', manifests_key, id) or ''
      end
    end
  end

  list(vanished_key, vanished_profiles_key)
  -- No heartbeat has moved these yet.
  list(replicas_key, profiles_key)
  return reply
end

return batch.run(read_vanished)
