-- Everything one replica has to say to one bulkhead. Places go first to work that is already running, then to the
-- queue, then to newcomers.
--
-- Keys   see state.lua
-- Spec   replica (its id), maxConcurrent, maxQueue, leaseMs
-- Args   name (for messages), and four lists of permit ids:
--          release  done, or no longer waiting
--          hold     running: renew the lease, or ask for the place again
--          wait     waiting: renew the lease, or join the queue again
--          acquire  new, in order of arrival
-- Reply  active, queued, ms until a lease next runs out (0 if nobody waits),
--        a letter for each id in hold, wait and acquire, then the ids of this replica's waiters that were promoted

--#include bulkhead/leases

local GRANTED, QUEUED, FULL, REVOKED = 'g', 'q', 'f', 'r'

local function add_holders(bulkhead, ids, now)
  local granted_at, fields = string.format('%d', now), {}
  for i = 1, #ids do fields[2 * i - 1], fields[2 * i] = ids[i], granted_at end
  bulkhead.active = bulkhead.active + call_with('HSET', bulkhead.holders, fields)
end

local function enqueue(bulkhead, ids)
  if #ids == 0 then return end
  local last, entries = redis.call('ZRANGE', bulkhead.queue, -1, -1, 'WITHSCORES')[2] or 0, {}
  for i = 1, #ids do entries[2 * i - 1], entries[2 * i] = last + i, ids[i] end
  bulkhead.queued = bulkhead.queued + call_with('ZADD', bulkhead.queue, entries)
end

local function hold(bulkhead, spec, id, now)
  if redis.call('HEXISTS', bulkhead.holders, id) == 1 then return GRANTED end
  if redis.call('ZSCORE', bulkhead.revoked, id) then return REVOKED end
  if bulkhead.active >= spec.maxConcurrent then return FULL end
  -- It is still in the queue if its replica let it start during an outage.
  remove(bulkhead, { id })
  add_holders(bulkhead, { id }, now)
  set_leases(bulkhead, { id }, now + spec.leaseMs)
  return GRANTED
end

-- Hands free places to the head of the queue, and returns the ids that are the caller's own. The others keep the
-- lease they waited under, so a place handed to a dead waiter is free again within leaseMs of its death.
local function promote(bulkhead, spec, name, now)
  local count = math.min(spec.maxConcurrent - bulkhead.active, bulkhead.queued)
  if count <= 0 then return {} end
  local ids = redis.call('ZRANGE', bulkhead.queue, 0, count - 1)
  add_holders(bulkhead, ids, now)
  bulkhead.queued = bulkhead.queued - redis.call('ZREMRANGEBYRANK', bulkhead.queue, 0, count - 1)

  local own, others = {}, {}
  for _, id in ipairs(ids) do table.insert(replica_of(id) == spec.replica and own or others, id) end
  set_leases(bulkhead, own, now + spec.leaseMs)
  wake(name, others)
  return own
end

-- Nothing, for a waiter that the bulkhead does not know.
local function find_waiter(bulkhead, id)
  if redis.call('ZSCORE', bulkhead.queue, id) then return QUEUED end
  if redis.call('HEXISTS', bulkhead.holders, id) == 1 then return GRANTED end
  if redis.call('ZSCORE', bulkhead.revoked, id) then return REVOKED end
end

-- Runs after promote, so a free place means an empty queue: nobody passes it.
local function admit(bulkhead, spec, args, outcomes, now)
  local free_places, free_in_queue = spec.maxConcurrent - bulkhead.active, spec.maxQueue - bulkhead.queued
  local granted, queued = {}, {}

  local function arrive(id)
    if #granted < free_places then
      granted[#granted + 1] = id
      return GRANTED
    elseif #queued < free_in_queue then
      queued[#queued + 1] = id
      return QUEUED
    end
    return FULL
  end

  for _, id in ipairs(args.wait) do outcomes[#outcomes + 1] = find_waiter(bulkhead, id) or arrive(id) end
  for _, id in ipairs(args.acquire) do outcomes[#outcomes + 1] = arrive(id) end
  add_holders(bulkhead, granted, now)
  enqueue(bulkhead, queued)
  set_leases(bulkhead, granted, now + spec.leaseMs)
  set_leases(bulkhead, queued, now + spec.leaseMs)
end

return run_batch(function(keys, spec, args, now)
  local bulkhead = open(keys)
  local longest_ms = spec.leaseMs

  remove(bulkhead, args.release)
  if not is_empty(bulkhead) then
    longest_ms = math.max(longest_ms, redis.call('GET', bulkhead.longest) or 0)
    repair_leases(bulkhead, now + longest_ms)
    extend_leases(bulkhead, args.hold, now + spec.leaseMs)
    extend_leases(bulkhead, args.wait, now + spec.leaseMs)
    reap(bulkhead, now)
  end

  local outcomes = {}
  for i, id in ipairs(args.hold) do outcomes[i] = hold(bulkhead, spec, id, now) end
  local promoted = promote(bulkhead, spec, args.name, now)
  admit(bulkhead, spec, args, outcomes, now)
  expire_keys(bulkhead, longest_ms)

  local next_expiry_ms = bulkhead.queued > 0 and ms_to_next_expiry(bulkhead, now) or 0
  local reply = { bulkhead.active, bulkhead.queued, next_expiry_ms, table.concat(outcomes) }
  for _, id in ipairs(promoted) do reply[#reply + 1] = id end
  return reply
end)
