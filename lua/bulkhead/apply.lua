-- The steps of every sync script. sync.lua describes the arguments and the reply. `order` is fifo.lua or fair.lua:
--
--   order.promote(bulkhead, now)        hands free places to waiters, and returns the ids that are the caller's own
--   order.request(bulkhead, id)         decides a new request, and returns its letter
--   order.prepare(bulkhead, args, now)  optional: runs once the leases are up to date, before any waiter is promoted
--   order.finish(bulkhead, reply)       optional: runs last, and may add to the reply

local clock = require('lib.clock')
local bands = require('bulkhead.bands')
local members = require('bulkhead.members')
local places = require('bulkhead.places')

local HOLDERS, QUEUE, WAITERS = bands.HOLDERS, bands.QUEUE, bands.WAITERS
local text = bands.text

local NONE = {}
local IDLE_REPLY = { 0, 0, '' }

-- `size` is the number of members, once the released ids are gone.
local function open(key, size, spec, args, now)
  local max_held = args.maxConcurrent or spec.maxConcurrent
  local bulkhead = {
    key = key,
    replica = spec.replica,
    max_held = max_held,
    -- An adaptive cap holds new calls back. Calls that are already running may fill all of max_held.
    limit = args.limit and math.min(args.limit, max_held) or max_held,
    max_queue = args.maxQueue or spec.maxQueue,
    active = 0,
    queued = 0,
    -- When a lease that is given or renewed now runs out.
    lease_end = now + spec.leaseMs,
    longest_ms = 0,
    -- For members.put.
    unsaved = 0,
    changed = false,
  }
  if size > 1 then
    bulkhead.longest_ms = -(redis.call('ZSCORE', key, 'longest') or 0)
    bulkhead.active = members.count_in(key, HOLDERS)
  end
  -- Most of the time there is nothing but `longest` and holders that have no note yet.
  if size > 1 + bulkhead.active then
    if args.release then members.remove_notes(key, args.release) end
    bulkhead.queued = members.count_in(key, QUEUE)
    bulkhead.has_tombstones = places.keep_tombstones(key, now)
  end
  if spec.leaseMs > bulkhead.longest_ms then
    bulkhead.longest_ms = spec.leaseMs
    members.put(bulkhead, 'longest', -spec.leaseMs)
  end
  return bulkhead
end

-- The key lasts as long as any lease or tombstone can.
local function close(bulkhead)
  if bulkhead.active + bulkhead.queued == 0 and not bulkhead.has_tombstones then
    redis.call('DEL', bulkhead.key)
  elseif bulkhead.changed then
    members.save(bulkhead)
    local needed_ms = math.max(bulkhead.longest_ms, bulkhead.has_tombstones and bands.TOMBSTONE_MS or 0)
    redis.call('PEXPIRE', bulkhead.key, text(clock.ttl_ms(needed_ms)))
  end
end

local function reply_of(bulkhead, letters, promoted, now)
  local reply = { bulkhead.active, bulkhead.queued, letters }
  if bulkhead.queued > 0 then
    reply[4] = bulkhead.active < bulkhead.limit and 1 or math.max(1, places.ms_to_next_expiry(bulkhead, now))
  end
  if #promoted > 0 then reply[4] = reply[4] or 0 end
  for i = 1, #promoted do reply[4 + i] = promoted[i] end
  return reply
end

-- Every call of a batch reuses the table, since growing one is slow.
local letters = {}

-- Everything after the releases, which left `size` members. Returns the reply.
local function apply(order, key, size, spec, args, now)
  local holds, waits, acquires = args.hold or NONE, args.wait or NONE, args.acquire or NONE
  local bulkhead = open(key, size, spec, args, now)
  local hold_bands = args.hold and places.renew(bulkhead, holds)
  local wait_bands = args.wait and places.renew(bulkhead, waits)
  bulkhead.active = places.sweep(bulkhead, HOLDERS, bulkhead.active, now)
  bulkhead.queued = places.sweep(bulkhead, WAITERS, bulkhead.queued, now)

  for i = 1, #holds do letters[i] = places.place_running(bulkhead, holds[i], hold_bands[i], args.grantedAt[i]) end
  if order.prepare then order.prepare(bulkhead, args, now) end
  local promoted = order.promote(bulkhead, now)
  for i = 1, #waits do letters[#holds + i] = places.LETTERS[wait_bands[i]] or order.request(bulkhead, waits[i]) end
  for i = 1, #acquires do letters[#holds + #waits + i] = order.request(bulkhead, acquires[i]) end
  close(bulkhead)

  local asked = #holds + #waits + #acquires
  local reply = reply_of(bulkhead, asked == 1 and letters[1] or table.concat(letters, '', 1, asked), promoted, now)
  if order.finish then order.finish(bulkhead, reply) end
  return reply
end

-- Gives the function that decides one call, for lib/batch.lua.
local function handler(order)
  return function(keys, spec, args, now)
    local key, released = keys[1], args.release or NONE
    -- Whatever band they are in: a waiter may have been promoted a moment before it gave up.
    if #released > 0 then redis.call('ZREM', key, unpack(released)) end
    local size = redis.call('ZCARD', key)
    if size > 1 or args.acquire or args.hold or args.wait then return apply(order, key, size, spec, args, now) end

    -- Nothing is asked, and no member is left but `longest`.
    if size == 1 and #released < bands.BURST_SIZE then redis.call('DEL', key) end
    return IDLE_REPLY
  end
end

return { handler = handler }
