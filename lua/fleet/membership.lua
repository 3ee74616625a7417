-- The `membership` counter in meta goes up when a replica joins, leaves or declares a policy. Each replica reads it
-- with its heartbeat, and then counts again who shares its policies. The `fleet` message only makes that sooner.

local batch = require('lib.batch')

-- Up to this size, one replica makes a real difference to the others' shares, and telling them all is cheap.
-- client/fleet/script.ts has the same number.
local SMALL_FLEET = 16

-- A larger fleet gets one message for all the changes of a period, which grows with the fleet.
local MESSAGE_DELAY_MS_PER_REPLICA = 10
local MAX_MESSAGE_DELAY_MS = 10000

-- The counter goes up only once for all the calls of a batch.
local is_changed = false

local function has_changed()
  return is_changed
end

local function note_change(meta_key, replicas_key, redis_now)
  if is_changed then return end
  is_changed = true
  redis.call('HINCRBY', meta_key, 'membership', '1')
  local fleet_size = redis.call('ZCARD', replicas_key)
  if fleet_size <= SMALL_FLEET then return batch.publish({ type = 'fleet' }) end
  local delay_ms = math.min(fleet_size * MESSAGE_DELAY_MS_PER_REPLICA, MAX_MESSAGE_DELAY_MS)
  redis.call('HSETNX', meta_key, 'announceAt', redis_now + delay_ms)
end

-- Sends the delayed message if its time has come. A time too far ahead means that the clock has stepped back.
local function announce_if_due(meta_key, announce_at, redis_now)
  if announce_at > redis_now and announce_at <= redis_now + MAX_MESSAGE_DELAY_MS then return end
  redis.call('HDEL', meta_key, 'announceAt')
  batch.publish({ type = 'fleet' })
end

-- Its declarations stay until count-replicas.lua finds that it has gone.
local function remove_replica(meta_key, replicas_key, profiles_key, id, redis_now)
  redis.call('ZREM', replicas_key, id)
  redis.call('HDEL', profiles_key, id)
  note_change(meta_key, replicas_key, redis_now)
end

return {
  SMALL_FLEET = SMALL_FLEET,
  has_changed = has_changed,
  note_change = note_change,
  announce_if_due = announce_if_due,
  remove_replica = remove_replica,
}
