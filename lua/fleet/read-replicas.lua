-- The live replicas.
--
-- Keys   meta, replicas, profiles
-- Reply  Redis's time, patch revision, membership counter, id of this data set, when data was last lost (or 0),
--        the date of the export that has restored it (or 0),
--        then for each replica: its id, when its heartbeat lapses, and its profile (JSON)

local batch = require('lib.batch')
local clock = require('lib.clock')

local function read_replicas(keys)
  local meta_key, replicas_key, profiles_key = unpack(keys)
  local redis_now = clock.redis_now

  local meta = redis.call('HMGET', meta_key, 'revision', 'membership', 'id', 'lostAt', 'restoredId', 'restoredFrom')
  local reply = { redis_now, tonumber(meta[1]) or 0, tonumber(meta[2]) or 0, meta[3] or '', tonumber(meta[4]) or 0 }
  -- A further loss gives the data a new id.
  reply[6] = meta[5] == meta[3] and tonumber(meta[6]) or 0
  local live = redis.call('ZRANGEBYSCORE', replicas_key, redis_now + 1, '+inf', 'WITHSCORES')
  for i = 1, #live, 2 do
    local profile = redis.call('HGET', profiles_key, live[i])
    if profile then
      reply[#reply + 1] = live[i]
      reply[#reply + 1] = tonumber(live[i + 1])
      reply[#reply + 1] = profile
    end
  end
  return reply
end

return batch.run(read_replicas)
