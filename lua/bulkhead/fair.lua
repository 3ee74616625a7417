-- Fair order, as sync-fair.lua describes it: an order for apply.lua. It keeps the index of fair-index.lua true, serves
-- and displaces waiters by that index, and tells each replica what became of its waiters.
--
-- Other scripts reap, revoke and promote without knowing of the index. So an id's entries are corrected whenever its
-- replica names it or its turn comes, and they have a lease of their own in case neither happens.
--
--   member       band     value
--   index:<id>   INDEXED  when its entries are dropped
--   notice:<id>  NOTICES  its replica's number. It was promoted or displaced, and its replica has yet to be told

local bands = require('bulkhead.bands')
local fair_index = require('bulkhead.fair-index')
local members = require('bulkhead.members')
local places = require('bulkhead.places')

local HOLDERS, QUEUE, REVOKED = bands.HOLDERS, bands.QUEUE, bands.REVOKED
local text = bands.text

local NONE = {}
local INDEXED, NOTICES = 16 * bands.WIDTH, 17 * bands.WIDTH

-- The most entries that one call drops, notices that it delivers, or waiters that it promotes. The next carries on.
local MAX_STEPS = 250

local function band_now(bulkhead, id)
  members.save(bulkhead)
  return members.band_of(tonumber(redis.call('ZSCORE', bulkhead.key, id)))
end

local function keep_indexed(bulkhead, id)
  members.put(bulkhead, 'index:' .. id, INDEXED + bulkhead.lease_end)
end

local function forget(bulkhead, id)
  fair_index.leave_line(bulkhead.index, id)
  fair_index.uncount_held(bulkhead.index, id)
  members.save(bulkhead)
  redis.call('ZREM', bulkhead.key, 'index:' .. id, 'notice:' .. id)
end

local function forget_lapsed(bulkhead, now)
  members.save(bulkhead)
  for _, member in ipairs(members.first_between(bulkhead.key, INDEXED, INDEXED + now, MAX_STEPS)) do
    forget(bulkhead, members.id_of(member))
  end
end

-- These two are for the caller's own ids, whose rank and tenant came with the call.
local function index_holder(bulkhead, id)
  local index, name = bulkhead.index, bulkhead.claims[id][2]
  keep_indexed(bulkhead, id)
  if fair_index.find_held(index, id) then return end
  local tenant = fair_index.leave_line(index, id) or fair_index.find_or_add_tenant(index, name)
  fair_index.count_held(index, id, tenant)
end

local function index_waiter(bulkhead, id)
  keep_indexed(bulkhead, id)
  if fair_index.is_in_line(bulkhead.index, id) then return end
  fair_index.join_line(bulkhead.index, id, unpack(bulkhead.claims[id]))
end

-- A whole replica id would not fit in a band. Two replicas that share a number skip each other's notices.
local function notices_score(replica)
  return NOTICES + tonumber(string.sub(replica, 1, 11), 16)
end

-- A message can be lost, and a replica cannot guess which of its waiters to ask about. Its next call finds this.
local function leave_notice(bulkhead, id)
  redis.call('ZADD', bulkhead.key, text(notices_score(members.replica_of(id))), 'notice:' .. id)
end

-- Moves a waiter that has been given a place from its tenant's line to its tenant's permits.
local function index_promotion(bulkhead, id)
  local tenant = fair_index.leave_line(bulkhead.index, id)
  if not tenant then return end
  fair_index.count_held(bulkhead.index, id, tenant)
  leave_notice(bulkhead, id)
end

-- Returns whether a waiter in the index is still in the queue, and corrects the index if not.
local function confirm_waiter(bulkhead, id)
  local band = band_now(bulkhead, id)
  if band == HOLDERS then index_promotion(bulkhead, id) elseif band ~= QUEUE then forget(bulkhead, id) end
  return band == QUEUE
end

-- Adds the caller's notices to bulkhead.promoted and bulkhead.displaced.
local function deliver_notices(bulkhead)
  local score = notices_score(bulkhead.replica)
  for _, member in ipairs(members.first_between(bulkhead.key, score, score, MAX_STEPS)) do
    local id = members.id_of(member)
    if members.replica_of(id) == bulkhead.replica then
      local band = band_now(bulkhead, id)
      redis.call('ZREM', bulkhead.key, member)
      if band == HOLDERS then
        -- The call starts on this reply, so it needs a whole lease.
        members.put(bulkhead, id, HOLDERS + bulkhead.lease_end)
        keep_indexed(bulkhead, id)
        table.insert(bulkhead.promoted, id)
      elseif band ~= QUEUE then
        forget(bulkhead, id)
        bulkhead.displaced[id] = true
      end
    end
  end
end

local function prepare(bulkhead, args, now)
  bulkhead.index, bulkhead.claims = fair_index.open(bulkhead.key), args.claims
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
  members.save(bulkhead)
  local head = members.first_in(bulkhead.key, QUEUE, 1)[1]
  if not fair_index.is_in_line(bulkhead.index, head) then return head end
  if bulkhead.queued > fair_index.count_in_line(bulkhead.index) then return head end
  local id = fair_index.take_first_in_turn(bulkhead.index)
  return confirm_waiter(bulkhead, id) and id or nil
end

local function promote(bulkhead, now)
  for _ = 1, MAX_STEPS do
    if bulkhead.queued == 0 or bulkhead.active >= bulkhead.limit then break end
    local id = next_waiter(bulkhead)
    if id and places.hand_over(bulkhead, id, now) then
      local tenant = fair_index.leave_line(bulkhead.index, id)
      if tenant then fair_index.count_held(bulkhead.index, id, tenant) end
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
  redis.call('ZREM', bulkhead.key, id, members.note_of(id))
  bulkhead.queued = bulkhead.queued - 1
  if members.replica_of(id) == bulkhead.replica then
    forget(bulkhead, id)
    bulkhead.displaced[id] = true
  else
    fair_index.leave_line(bulkhead.index, id)
    leave_notice(bulkhead, id)
    table.insert(bulkhead.to_wake, id)
  end
end

-- Returns whether a waiter made way for the request.
local function make_room(bulkhead, id)
  while bulkhead.max_queue > 0 and bulkhead.corrections_left > 0 do
    local waiter = fair_index.displaced_by(bulkhead.index, unpack(bulkhead.claims[id]))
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
  if bulkhead.displaced[id] then return places.IS_FULL end
  local letter = places.grant_or_enqueue(bulkhead, id)
  if letter == places.IS_FULL and make_room(bulkhead, id) then
    letter = places.enqueue(bulkhead, id, places.next_number(bulkhead))
  end
  if letter == places.IS_GRANTED then index_holder(bulkhead, id) end
  if letter == places.IS_QUEUED then index_waiter(bulkhead, id) end
  return letter
end

local function finish(bulkhead, reply)
  fair_index.relist(bulkhead.index)
  members.wake(bulkhead.key, bulkhead.to_wake)
  if not next(bulkhead.displaced) then return end
  reply[4] = reply[4] or 0
  table.insert(reply, places.IS_FULL)
  for id in pairs(bulkhead.displaced) do table.insert(reply, id) end
end

return { prepare = prepare, promote = promote, request = request, finish = finish }
