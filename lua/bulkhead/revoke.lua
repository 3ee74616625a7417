-- Takes a permit from its holder, and leaves a tombstone so that the holder cannot ask for it again.
--
-- Keys   the bulkhead: see bands.lua
-- Args   the permit id
-- Reply  1 if the permit was held, else 0

local batch = require('lib.batch')
local bands = require('bulkhead.bands')
local members = require('bulkhead.members')

local HOLDERS, QUEUE, REVOKED = bands.HOLDERS, bands.QUEUE, bands.REVOKED
local text = bands.text

local function revoke(keys, _, id, now)
  local key = keys[1]
  local score = redis.call('ZSCORE', key, id)
  if members.band_of(score) ~= HOLDERS or score - HOLDERS <= now then return { 0 } end

  redis.call('ZADD', key, text(REVOKED + now + bands.TOMBSTONE_MS), id)
  redis.call('ZREM', key, members.note_of(id))
  if redis.call('PTTL', key) < bands.TOMBSTONE_MS then redis.call('PEXPIRE', key, text(bands.TOMBSTONE_MS)) end

  -- Only the replicas know their cap, so the first waiter is woken to claim the place.
  members.wake(key, { id, members.first_in(key, QUEUE, 1)[1] })
  return { 1 }
end

return batch.run(revoke)
