-- Who gets a place. `bulkhead` is the table that sync.lua opens, and the letters are those of its reply.

--#include bulkhead/leases

local IS_GRANTED, IS_QUEUED, IS_FULL, IS_REVOKED = 'g', 'q', 'f', 'r'
local LETTERS = { [HOLDERS] = IS_GRANTED, [QUEUE] = IS_QUEUED, [REVOKED] = IS_REVOKED }
local NONE = {}

local function grant(bulkhead, id, lease_end)
  put(bulkhead, id, HOLDERS + lease_end)
  bulkhead.active = bulkhead.active + 1
  return IS_GRANTED
end

local function enqueue(bulkhead, id, number)
  put(bulkhead, id, QUEUE + number)
  put(bulkhead, note_of(id), WAITERS + bulkhead.lease_end)
  bulkhead.queued = bulkhead.queued + 1
  return IS_QUEUED
end

local function next_number(bulkhead)
  if not bulkhead.last_number then
    local from, to = text(QUEUE + SHELF - 1), text(QUEUE)
    local last = redis.call('ZRANGE', bulkhead.key, from, to, 'BYSCORE', 'REV', 'LIMIT', '0', '1', 'WITHSCORES')
    bulkhead.last_number = (last[2] or QUEUE) - QUEUE
  end
  bulkhead.last_number = bulkhead.last_number + 1
  return bulkhead.last_number
end

-- A running call with no place goes to the head of the queue, so that nothing new starts until it is counted.
local function hold(bulkhead, spec, id, shelf, granted_at)
  if shelf == REVOKED then return IS_REVOKED end
  if shelf == QUEUE then bulkhead.queued = bulkhead.queued - 1 end
  if shelf ~= HOLDERS then
    if bulkhead.active >= spec.maxConcurrent then return enqueue(bulkhead, id, 0) end
    grant(bulkhead, id, bulkhead.lease_end)
  end
  put(bulkhead, note_of(id), GRANTS + granted_at)
  return IS_GRANTED
end

-- Hands free places to the head of the queue, and returns the ids that are the caller's own. The others keep the
-- lease they waited under, so a place handed to a dead waiter is free again within leaseMs of its death.
local function promote(bulkhead, spec, now)
  if bulkhead.queued == 0 or bulkhead.active >= spec.maxConcurrent then return NONE end
  save(bulkhead)
  local own, others = {}, {}
  for _, id in ipairs(first_on(bulkhead.key, QUEUE, math.min(spec.maxConcurrent - bulkhead.active, MAX_SWEEP))) do
    if replica_of(id) == spec.replica then
      own[#own + 1] = id
      grant(bulkhead, id, bulkhead.lease_end)
    else
      others[#others + 1] = id
      grant(bulkhead, id, redis.call('ZSCORE', bulkhead.key, note_of(id)) - WAITERS)
    end
    put(bulkhead, note_of(id), GRANTS + now)
    bulkhead.queued = bulkhead.queued - 1
  end
  save(bulkhead)
  wake(bulkhead.key, others)
  return own
end

-- A newcomer never passes the queue, even while there are places that promote has yet to hand out.
local function arrive(bulkhead, spec, id)
  local has_room = bulkhead.active < spec.maxConcurrent
  if has_room and bulkhead.queued == 0 then return grant(bulkhead, id, bulkhead.lease_end) end
  if bulkhead.queued < spec.maxQueue then return enqueue(bulkhead, id, next_number(bulkhead)) end
  return IS_FULL
end
