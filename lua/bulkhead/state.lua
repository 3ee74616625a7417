-- One bulkhead's stored state: a single sorted set, which expires, moves and is lost as a whole. Its scores are
-- divided into shelves, and a member's score is its shelf plus a value.
--
--   member     shelf    value
--   longest    (none)   minus the longest leaseMs in use, since replicas may declare different ones
--   <id>       HOLDERS  when its lease runs out
--           or QUEUE    its number in order of arrival, or 0 for a call that is already running
--           or REVOKED  when its tombstone lapses
--   note:<id>  WAITERS  for each id in the queue: when its lease runs out
--           or GRANTS   for a holder that has waited or been renewed: when it was granted
--
-- A permit id is '<replica id>-<serial>'.

--#include lib/publish

-- Wider than any time in milliseconds.
local SHELF = 1e14
local HOLDERS, QUEUE, WAITERS, GRANTS, REVOKED = 0, SHELF, 2 * SHELF, 3 * SHELF, 4 * SHELF

-- Long enough for a holder that is paused or cut off to come back and find it.
local TOMBSTONE_MS = 24 * 3600 * 1000

-- Redis is slow to format a number, and a batch uses the same few throughout.
local formatted = {}
local function text(number)
  local digits = formatted[number]
  if not digits then
    digits = string.format('%d', number)
    formatted[number] = digits
  end
  return digits
end

-- Nothing, for the score of a member that is missing.
local function shelf_of(score)
  return score and score - score % SHELF
end

local function count_between(key, low, high)
  return redis.call('ZCOUNT', key, text(low), text(high))
end

local function count_on(key, shelf)
  return count_between(key, shelf, shelf + SHELF - 1)
end

local function first_between(key, low, high, limit)
  return redis.call('ZRANGEBYSCORE', key, text(low), text(high), 'LIMIT', '0', text(limit))
end

local function first_on(key, shelf, limit)
  return first_between(key, shelf, shelf + SHELF - 1, limit)
end

local function note_of(id)
  return 'note:' .. id
end

local function id_of(member)
  return string.match(member, '[^:]*$')
end

local function replica_of(id)
  return string.match(id, '^[^-]*')
end

-- Has each id's replica ask what became of it. A message can arrive late, so it never grants anything itself.
local function wake(key, ids)
  local by_replica = {}
  for _, id in ipairs(ids) do
    local replica = replica_of(id)
    by_replica[replica] = by_replica[replica] or {}
    table.insert(by_replica[replica], id)
  end
  for replica, its_ids in pairs(by_replica) do publish({ type = 'bulkhead', key = key, ids = its_ids }, replica) end
end
