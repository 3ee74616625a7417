-- Everything one replica has to say to one bulkhead. Places go first to work that is already running, then to the
-- queue, then to newcomers.
--
-- Keys   the bulkhead: see state.lua
-- Spec   replica (its id), maxConcurrent, maxQueue, leaseMs
-- Args   lists, each left out if it is empty:
--          release    ids that are done, or no longer waiting
--          hold       ids that are running: renew the lease, or ask for the place again
--          grantedAt  when each of those was granted
--          wait       ids that are waiting: renew the lease, or join the queue again
--          acquire    ids that are new, in order of arrival
-- Reply  active, queued, a letter for each id in hold, wait and acquire. Then, if anyone is or was waiting: ms until
--        the queue may move with no release (0 if it is empty), and the ids of this replica's that were promoted

--#include bulkhead/places
--#include lib/ttl

local IDLE = { 0, 0, '' }

-- Redis is slow to build a large set from nothing. When this many leave at once, the key awaits the next crowd, and
-- goes with its TTL if none comes.
local CROWD = 32

-- `size` is the number of members, once the released ids are gone.
local function open(key, size, spec, released, now)
  local bulkhead = {
    key = key, active = 0, queued = 0, lease_end = now + spec.leaseMs, longest_ms = 0, unsaved = 0, changed = false,
  }
  if size > 1 then
    bulkhead.longest_ms = -(redis.call('ZSCORE', key, 'longest') or 0)
    bulkhead.active = count_on(key, HOLDERS)
  end
  -- Most of the time there is nothing but `longest` and holders that have no note yet.
  if size > 1 + bulkhead.active then
    if released then remove_notes(key, released) end
    bulkhead.queued = count_on(key, QUEUE)
    bulkhead.has_tombstones = keep_tombstones(key, now)
  end
  if spec.leaseMs > bulkhead.longest_ms then
    bulkhead.longest_ms = spec.leaseMs
    put(bulkhead, 'longest', -spec.leaseMs)
  end
  return bulkhead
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

local function reply_of(bulkhead, spec, letters, promoted, now)
  local reply = { bulkhead.active, bulkhead.queued, letters }
  if bulkhead.queued > 0 then
    reply[4] = bulkhead.active < spec.maxConcurrent and 1 or math.max(1, ms_to_next_expiry(bulkhead, now))
  end
  for i = 1, #promoted do reply[4], reply[4 + i] = reply[4] or 0, promoted[i] end
  return reply
end

local letters = {}

return run_batch(function(keys, spec, args, now)
  local key, holds, waits, acquires = keys[1], args.hold or NONE, args.wait or NONE, args.acquire or NONE
  if args.release then remove(key, args.release) end

  local size, asked = redis.call('ZCARD', key), #holds + #waits + #acquires
  if size <= 1 and asked == 0 then
    if size == 1 and #(args.release or NONE) < CROWD then redis.call('DEL', key) end
    return IDLE
  end

  local bulkhead = open(key, size, spec, args.release, now)
  local hold_shelves = args.hold and renew(bulkhead, holds)
  local wait_shelves = args.wait and renew(bulkhead, waits)
  bulkhead.active = sweep(bulkhead, HOLDERS, bulkhead.active, now)
  bulkhead.queued = sweep(bulkhead, WAITERS, bulkhead.queued, now)

  for i = 1, #holds do letters[i] = hold(bulkhead, spec, holds[i], hold_shelves[i], args.grantedAt[i]) end
  local promoted = promote(bulkhead, spec, now)
  for i = 1, #waits do letters[#holds + i] = LETTERS[wait_shelves[i]] or arrive(bulkhead, spec, waits[i]) end
  for i = 1, #acquires do letters[#holds + #waits + i] = arrive(bulkhead, spec, acquires[i]) end
  close(bulkhead)

  return reply_of(bulkhead, spec, asked == 1 and letters[1] or table.concat(letters, '', 1, asked), promoted, now)
end)
