-- Writing to a bulkhead, and the leases that free the places of replicas that have died.

--#include bulkhead/state

-- The most leases that one call reaps or shortens, and the most waiters it promotes. The next call carries on.
local MAX_SWEEP = 1000

-- Writes gather in the table's own list, as the arguments of one ZADD.
local function put(bulkhead, member, score)
  local size = #bulkhead
  bulkhead[size + 1], bulkhead[size + 2] = text(score), member
end

local function save(bulkhead)
  local size = #bulkhead
  if size == 0 then return end
  redis.call('ZADD', bulkhead.key, unpack(bulkhead))
  for i = size, 1, -1 do bulkhead[i] = nil end
  bulkhead.changed = true
end

local function put_lease(bulkhead, id)
  put(bulkhead, lease_of(id), bulkhead.lease_end)
end

-- Whatever shelf they are on: a waiter may have been promoted a moment before it gave up.
local function remove(key, ids)
  local count, members = #ids, { unpack(ids) }
  for i = 1, count do members[count + i] = lease_of(ids[i]) end
  redis.call('ZREM', key, unpack(members))
end

-- Returns whether anyone was dead.
local function reap(key, now)
  local dead = first_between(key, LEASES, LEASES + now, MAX_SWEEP)
  for i, lease in ipairs(dead) do dead[i] = id_of(lease) end
  if #dead > 0 then remove(key, dead) end
  return #dead > 0
end

-- Returns each id's shelf, or false. It never creates a lease, but one that has run out can be extended until it is
-- reaped: nobody has its place yet.
local function renew(bulkhead, ids)
  local shelves = redis.call('ZMSCORE', bulkhead.key, unpack(ids))
  for i, id in ipairs(ids) do
    shelves[i] = shelf_of(shelves[i])
    if shelves[i] == HOLDERS or shelves[i] == QUEUE then put_lease(bulkhead, id) end
  end
  save(bulkhead)
  return shelves
end

-- `size` is the number of members. Besides `longest`, that is two a holder or waiter, and one a tombstone.
local function count(bulkhead, size)
  bulkhead.active = count_on(bulkhead.key, HOLDERS)
  local rest = size - 1 - 2 * bulkhead.active
  bulkhead.queued = rest > 0 and count_on(bulkhead.key, QUEUE) or 0
  bulkhead.has_tombstones = rest > 2 * bulkhead.queued
end

-- Removes the dead, and shortens the leases that a clock stepping back has lengthened.
local function sweep(bulkhead, now)
  local key, latest = bulkhead.key, now + bulkhead.longest_ms
  if bulkhead.has_tombstones then redis.call('ZREMRANGEBYSCORE', key, text(REVOKED), text(REVOKED + now)) end
  if count_between(key, LEASES + now + 1, LEASES + latest) == bulkhead.active + bulkhead.queued then return end

  for _, lease in ipairs(first_between(key, LEASES + latest + 1, LEASES + SHELF - 1, MAX_SWEEP)) do
    put(bulkhead, lease, LEASES + latest)
  end
  save(bulkhead)
  if reap(key, now) then count(bulkhead, redis.call('ZCARD', key)) end
end

-- Only `longest` comes before the leases.
local function ms_to_next_expiry(bulkhead, now)
  return redis.call('ZRANGE', bulkhead.key, '1', '1', 'WITHSCORES')[2] - LEASES - now
end
