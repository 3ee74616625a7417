-- Everything one replica has to say to one bulkhead. Places go first to work that is already running, then to the
-- queue, then to newcomers.
--
-- Keys   the bulkhead: see state.lua
-- Spec   replica (its id), maxConcurrent, maxQueue, leaseMs
-- Args   lists of permit ids, each left out if it is empty:
--          release  done, or no longer waiting
--          hold     running: renew the lease, or ask for the place again
--          wait     waiting: renew the lease, or join the queue again
--          acquire  new, in order of arrival
-- Reply  active, queued, a letter for each id in hold, wait and acquire. Then, if anyone is or was waiting: ms until
--        the queue may move with no release (0 if it is empty), and the ids of this replica's that were promoted

--#include bulkhead/leases
--#include lib/ttl

local IS_GRANTED, IS_QUEUED, IS_FULL, IS_REVOKED = 'g', 'q', 'f', 'r'
local LETTERS = { [HOLDERS] = IS_GRANTED, [QUEUE] = IS_QUEUED, [REVOKED] = IS_REVOKED }
local NONE, IDLE = {}, { 0, 0, '' }

local function grant(bulkhead, id, now)
  put(bulkhead, id, HOLDERS + now)
  bulkhead.active = bulkhead.active + 1
end

local function enqueue(bulkhead, id, number)
  put(bulkhead, id, QUEUE + number)
  bulkhead.queued = bulkhead.queued + 1
end

local function next_number(bulkhead)
  if not bulkhead.last_number then
    local last = redis.call('ZRANGE', bulkhead.key, text(QUEUE + SHELF - 1), text(QUEUE), 'BYSCORE', 'REV',
      'LIMIT', '0', '1', 'WITHSCORES')
    bulkhead.last_number = (last[2] or QUEUE) - QUEUE
  end
  bulkhead.last_number = bulkhead.last_number + 1
  return bulkhead.last_number
end

-- A running call with no place goes to the head of the queue, so that nothing new starts until it is counted.
local function hold(bulkhead, spec, id, shelf, now)
  if shelf == HOLDERS or shelf == REVOKED then return LETTERS[shelf] end
  if shelf == QUEUE then bulkhead.queued = bulkhead.queued - 1 else put_lease(bulkhead, id) end
  if bulkhead.active < spec.maxConcurrent then
    grant(bulkhead, id, now)
    return IS_GRANTED
  end
  enqueue(bulkhead, id, 0)
  return IS_QUEUED
end

-- Hands free places to the head of the queue, and returns the ids that are the caller's own. The others keep the
-- lease they waited under, so a place handed to a dead waiter is free again within leaseMs of its death.
local function promote(bulkhead, spec, now)
  if bulkhead.queued == 0 or bulkhead.active >= spec.maxConcurrent then return NONE end
  save(bulkhead)
  local own, others = {}, {}
  for _, id in ipairs(first_on(bulkhead.key, QUEUE, math.min(spec.maxConcurrent - bulkhead.active, MAX_SWEEP))) do
    grant(bulkhead, id, now)
    bulkhead.queued = bulkhead.queued - 1
    if replica_of(id) == spec.replica then
      put_lease(bulkhead, id)
      own[#own + 1] = id
    else
      others[#others + 1] = id
    end
  end
  save(bulkhead)
  wake(others)
  return own
end

local function arrive(bulkhead, spec, id, now)
  local passes = bulkhead.queued == 0 and bulkhead.active < spec.maxConcurrent
  if not passes and bulkhead.queued >= spec.maxQueue then return IS_FULL end
  put_lease(bulkhead, id)
  if passes then grant(bulkhead, id, now) else enqueue(bulkhead, id, next_number(bulkhead)) end
  return passes and IS_GRANTED or IS_QUEUED
end

-- Reads the counts and does the upkeep. Also returns the shelves that the ids in hold and wait were found on.
local function open(key, size, spec, args, now)
  local bulkhead = {
    key = key, active = 0, queued = 0, lease_end = LEASES + now + spec.leaseMs, longest_ms = 0,
    unsaved = 0, changed = false,
  }
  if size > 1 then bulkhead.longest_ms = -(redis.call('ZSCORE', key, 'longest') or 0) end
  if spec.leaseMs > bulkhead.longest_ms then
    bulkhead.longest_ms = spec.leaseMs
    put(bulkhead, 'longest', -spec.leaseMs)
  end
  if size <= 1 then return bulkhead, NONE, NONE end

  local held = args.hold and renew(bulkhead, args.hold)
  local waiting = args.wait and renew(bulkhead, args.wait)
  count(bulkhead, size)
  sweep(bulkhead, now)
  return bulkhead, held, waiting
end

-- The key lasts as long as any lease or tombstone can.
local function close(bulkhead)
  if bulkhead.active + bulkhead.queued == 0 and not bulkhead.has_tombstones then
    redis.call('DEL', bulkhead.key)
  elseif bulkhead.changed then
    save(bulkhead)
    local needed_ms = bulkhead.has_tombstones and math.max(bulkhead.longest_ms, TOMBSTONE_MS) or bulkhead.longest_ms
    redis.call('PEXPIRE', bulkhead.key, text(ttl_ms(needed_ms)))
  end
end

local letters = {}

return run_batch(function(keys, spec, args, now)
  local key, holds, waits, acquires = keys[1], args.hold or NONE, args.wait or NONE, args.acquire or NONE
  if args.release then remove(key, args.release) end

  local size, asked = redis.call('ZCARD', key), #holds + #waits + #acquires
  if size <= 1 and asked == 0 then
    if size == 1 then redis.call('DEL', key) end
    return IDLE
  end

  local bulkhead, held, waiting = open(key, size, spec, args, now)
  for i = 1, #holds do letters[i] = hold(bulkhead, spec, holds[i], held[i], now) end
  local promoted = promote(bulkhead, spec, now)
  for i = 1, #waits do letters[#holds + i] = LETTERS[waiting[i]] or arrive(bulkhead, spec, waits[i], now) end
  for i = 1, #acquires do letters[#holds + #waits + i] = arrive(bulkhead, spec, acquires[i], now) end
  close(bulkhead)

  local reply = { bulkhead.active, bulkhead.queued, asked == 1 and letters[1] or table.concat(letters, '', 1, asked) }
  if bulkhead.queued > 0 then
    reply[4] = bulkhead.active < spec.maxConcurrent and 1 or math.max(1, ms_to_next_expiry(bulkhead, now))
  end
  for i = 1, #promoted do reply[4], reply[4 + i] = reply[4] or 0, promoted[i] end
  return reply
end)
