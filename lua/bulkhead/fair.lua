-- Fair order, as sync-fair.lua describes it: an order for apply.lua.

--#include bulkhead/apply
--#include bulkhead/fair-upkeep

local function prepare(bulkhead, args, now)
  bulkhead.index, bulkhead.claims = open_index(bulkhead.key), args.claims
  -- The caller's own ids for the reply, and other replicas' ids to wake.
  bulkhead.promoted, bulkhead.displaced, bulkhead.to_wake = {}, {}, {}
  bulkhead.corrections_left = MAX_STEPS

  for _, id in ipairs(args.release or NONE) do forget(bulkhead, id) end
  deliver_notices(bulkhead)
  -- A running call counts against its tenant even while it has no place.
  for _, id in ipairs(args.hold or NONE) do
    if band_now(bulkhead, id) == REVOKED then forget(bulkhead, id) else index_holder(bulkhead, id) end
  end
  for _, id in ipairs(args.wait or NONE) do
    local band = band_now(bulkhead, id)
    if band == QUEUE then
      index_waiter(bulkhead, id)
    elseif band == HOLDERS then
      index_holder(bulkhead, id)
    else
      forget(bulkhead, id)
    end
  end
  forget_lapsed(bulkhead, now)
end

-- The queue can hold ids that are in no line: running calls, which come first, and waiters of replicas that use first
-- in, first out. The index would never reach those, so while there are any, the order is that of the queue.
-- Returns nothing if the index had to be corrected first.
local function next_waiter(bulkhead)
  save(bulkhead)
  local head = first_in(bulkhead.key, QUEUE, 1)[1]
  if not is_in_line(bulkhead.index, head) or bulkhead.queued > count_in(bulkhead.key, LINES) then return head end
  local id = take_first_in_turn(bulkhead.index)
  return confirm_waiter(bulkhead, id) and id or nil
end

local function promote(bulkhead, now)
  for _ = 1, MAX_STEPS do
    if bulkhead.queued == 0 or bulkhead.active >= bulkhead.limit then break end
    local id = next_waiter(bulkhead)
    if id and hand_over(bulkhead, id, now) then
      local tenant = leave_line(bulkhead.index, id)
      if tenant then count_held(bulkhead.index, id, tenant) end
      keep_indexed(bulkhead, id)
      table.insert(bulkhead.promoted, id)
    elseif id then
      index_promotion(bulkhead, id)
      table.insert(bulkhead.to_wake, id)
    end
  end
  return bulkhead.promoted
end

local function displace(bulkhead, id)
  redis.call('ZREM', bulkhead.key, id, note_of(id))
  bulkhead.queued = bulkhead.queued - 1
  if replica_of(id) == bulkhead.replica then
    forget(bulkhead, id)
    bulkhead.displaced[id] = true
  else
    leave_line(bulkhead.index, id)
    leave_notice(bulkhead, id)
    table.insert(bulkhead.to_wake, id)
  end
end

-- Returns whether a waiter made way for the request.
local function make_room(bulkhead, id)
  while bulkhead.max_queue > 0 and bulkhead.corrections_left > 0 do
    local waiter = displaced_by(bulkhead.index, unpack(bulkhead.claims[id]))
    if not waiter then return false end
    if confirm_waiter(bulkhead, waiter) then
      displace(bulkhead, waiter)
      return true
    end
    bulkhead.corrections_left = bulkhead.corrections_left - 1
  end
  return false
end

local function request(bulkhead, id)
  if bulkhead.displaced[id] then return IS_FULL end
  local letter = grant_or_enqueue(bulkhead, id)
  if letter == IS_FULL and make_room(bulkhead, id) then letter = enqueue(bulkhead, id, next_number(bulkhead)) end
  if letter == IS_GRANTED then index_holder(bulkhead, id) end
  if letter == IS_QUEUED then index_waiter(bulkhead, id) end
  return letter
end

local function finish(bulkhead, reply)
  relist(bulkhead.index)
  wake(bulkhead.key, bulkhead.to_wake)
  if not next(bulkhead.displaced) then return end
  reply[4] = reply[4] or 0
  table.insert(reply, IS_FULL)
  for id in pairs(bulkhead.displaced) do table.insert(reply, id) end
end

local FAIR = { prepare = prepare, promote = promote, request = request, finish = finish }
