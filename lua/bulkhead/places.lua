-- Who gets a place, and for how long. Every holder and waiter has a lease, which frees the places of a replica that
-- has died. `bulkhead` is the table that apply.lua opens.

local bands = require('bulkhead.bands')
local members = require('bulkhead.members')

local HOLDERS, QUEUE, WAITERS, GRANTS, REVOKED = bands.HOLDERS, bands.QUEUE, bands.WAITERS, bands.GRANTS, bands.REVOKED
local text = bands.text

-- The letters of a reply, and the letter for an id that is found in each band.
local IS_GRANTED, IS_QUEUED, IS_FULL, IS_REVOKED = 'g', 'q', 'f', 'r'
local LETTERS = { [HOLDERS] = IS_GRANTED, [QUEUE] = IS_QUEUED, [REVOKED] = IS_REVOKED }

-- The most leases in a band that one call reaps or shortens, and the most waiters it promotes. The next carries on.
local MAX_SWEEP = 1000

-- Returns each id's band, or false. It never creates a lease, but one that has run out can be extended until it is
-- reaped: nobody has its place yet.
local function renew(bulkhead, ids)
  local found = redis.call('ZMSCORE', bulkhead.key, unpack(ids))
  for i, id in ipairs(ids) do
    found[i] = members.band_of(found[i])
    if found[i] == HOLDERS then members.put(bulkhead, id, HOLDERS + bulkhead.lease_end) end
    if found[i] == QUEUE then members.put(bulkhead, members.note_of(id), WAITERS + bulkhead.lease_end) end
  end
  members.save(bulkhead)
  return found
end

-- `band` is HOLDERS or WAITERS. Returns how many were dead.
local function reap(key, band, now)
  local dead = members.first_between(key, band, band + now, MAX_SWEEP)
  if #dead == 0 then return 0 end
  for i, member in ipairs(dead) do dead[i] = members.id_of(member) end
  redis.call('ZREM', key, unpack(dead))
  members.remove_notes(key, dead)
  return #dead
end

-- Reaps a band of `count` leases, and shortens those that a clock stepping back has lengthened. Returns its new count.
local function sweep(bulkhead, band, count, now)
  local key, latest = bulkhead.key, band + now + bulkhead.longest_ms
  if count == 0 or members.count_between(key, band + now + 1, latest) == count then return count end
  for _, member in ipairs(members.first_between(key, latest + 1, band + bands.WIDTH - 1, MAX_SWEEP)) do
    members.put(bulkhead, member, latest)
  end
  members.save(bulkhead)
  return count - reap(key, band, now)
end

-- A waiter's lease counts too, since it keeps that lease if it is promoted. There must be a holder and a waiter.
local function ms_to_next_expiry(bulkhead, now)
  local function first_end(band)
    return redis.call('ZRANGEBYSCORE', bulkhead.key, text(band), '+inf', 'WITHSCORES', 'LIMIT', '0', '1')[2] - band
  end
  return math.min(first_end(HOLDERS), first_end(WAITERS)) - now
end

-- Drops the tombstones that have lapsed, and returns whether any is left.
local function keep_tombstones(key, now)
  local count = members.count_in(key, REVOKED)
  return count > 0 and count > redis.call('ZREMRANGEBYSCORE', key, text(REVOKED), text(REVOKED + now))
end

local function grant(bulkhead, id, lease_end)
  members.put(bulkhead, id, HOLDERS + lease_end)
  bulkhead.active = bulkhead.active + 1
  return IS_GRANTED
end

local function enqueue(bulkhead, id, number)
  members.put(bulkhead, id, QUEUE + number)
  members.put(bulkhead, members.note_of(id), WAITERS + bulkhead.lease_end)
  bulkhead.queued = bulkhead.queued + 1
  return IS_QUEUED
end

-- The number of the next place at the back of the queue.
local function next_number(bulkhead)
  if not bulkhead.last_number then
    local from, to = text(QUEUE + bands.WIDTH - 1), text(QUEUE)
    local last = redis.call('ZRANGE', bulkhead.key, from, to, 'BYSCORE', 'REV', 'LIMIT', '0', '1', 'WITHSCORES')
    bulkhead.last_number = (last[2] or QUEUE) - QUEUE
  end
  bulkhead.last_number = bulkhead.last_number + 1
  return bulkhead.last_number
end

-- A running call with no place goes to the head of the queue, so that nothing new starts until it is counted.
local function place_running(bulkhead, id, band, granted_at)
  if band == REVOKED then return IS_REVOKED end
  if band == QUEUE then bulkhead.queued = bulkhead.queued - 1 end
  if band ~= HOLDERS then
    if bulkhead.active >= bulkhead.max_held then return enqueue(bulkhead, id, 0) end
    grant(bulkhead, id, bulkhead.lease_end)
  end
  members.put(bulkhead, members.note_of(id), GRANTS + granted_at)
  return IS_GRANTED
end

-- Gives a waiter a place, and returns whether it is the caller's own. Any other keeps the lease it waited under, so a
-- place handed to a dead waiter is free again within leaseMs of its death.
local function hand_over(bulkhead, id, now)
  local is_own = members.replica_of(id) == bulkhead.replica
  local note = members.note_of(id)
  grant(bulkhead, id, is_own and bulkhead.lease_end or redis.call('ZSCORE', bulkhead.key, note) - WAITERS)
  members.put(bulkhead, note, GRANTS + now)
  bulkhead.queued = bulkhead.queued - 1
  return is_own
end

-- A new request never passes the queue, even while there are free places that have yet to be handed over.
local function grant_or_enqueue(bulkhead, id)
  if bulkhead.active < bulkhead.limit and bulkhead.queued == 0 then return grant(bulkhead, id, bulkhead.lease_end) end
  if bulkhead.queued < bulkhead.max_queue then return enqueue(bulkhead, id, next_number(bulkhead)) end
  return IS_FULL
end

return {
  IS_GRANTED = IS_GRANTED,
  IS_QUEUED = IS_QUEUED,
  IS_FULL = IS_FULL,
  LETTERS = LETTERS,
  MAX_SWEEP = MAX_SWEEP,
  renew = renew,
  sweep = sweep,
  ms_to_next_expiry = ms_to_next_expiry,
  keep_tombstones = keep_tombstones,
  enqueue = enqueue,
  next_number = next_number,
  place_running = place_running,
  hand_over = hand_over,
  grant_or_enqueue = grant_or_enqueue,
}
