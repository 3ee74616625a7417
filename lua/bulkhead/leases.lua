-- Leases, which free the places of replicas that have died.

--#include bulkhead/state
--#include bulkhead/write

-- The most leases in a band that one call reaps or shortens, and the most waiters it promotes. The next carries on.
local MAX_SWEEP = 1000

-- Returns each id's band, or false. It never creates a lease, but one that has run out can be extended until it is
-- reaped: nobody has its place yet.
local function renew(bulkhead, ids)
  local bands = redis.call('ZMSCORE', bulkhead.key, unpack(ids))
  for i, id in ipairs(ids) do
    bands[i] = band_of(bands[i])
    if bands[i] == HOLDERS then put(bulkhead, id, HOLDERS + bulkhead.lease_end) end
    if bands[i] == QUEUE then put(bulkhead, note_of(id), WAITERS + bulkhead.lease_end) end
  end
  save(bulkhead)
  return bands
end

-- `band` is HOLDERS or WAITERS. Returns how many were dead.
local function reap(key, band, now)
  local dead = first_between(key, band, band + now, MAX_SWEEP)
  if #dead == 0 then return 0 end
  for i, member in ipairs(dead) do dead[i] = id_of(member) end
  remove(key, dead)
  remove_notes(key, dead)
  return #dead
end

-- Reaps a band of `count` leases, and shortens those that a clock stepping back has lengthened. Returns its new count.
local function sweep(bulkhead, band, count, now)
  local key, latest = bulkhead.key, band + now + bulkhead.longest_ms
  if count == 0 or count_between(key, band + now + 1, latest) == count then return count end
  for _, member in ipairs(first_between(key, latest + 1, band + BAND_WIDTH - 1, MAX_SWEEP)) do
    put(bulkhead, member, latest)
  end
  save(bulkhead)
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
  local count = count_in(key, REVOKED)
  return count > 0 and count > redis.call('ZREMRANGEBYSCORE', key, text(REVOKED), text(REVOKED + now))
end
