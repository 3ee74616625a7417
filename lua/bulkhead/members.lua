-- Naming, reading and writing the members of the sorted set that bands.lua describes.

local batch = require('lib.batch')
local bands = require('bulkhead.bands')

local text = bands.text

-- Nothing, for the score of a member that is missing.
local function band_of(score)
  return score and score - score % bands.WIDTH
end

local function count_between(key, low, high)
  return redis.call('ZCOUNT', key, text(low), text(high))
end

local function count_in(key, band)
  return count_between(key, band, band + bands.WIDTH - 1)
end

local function first_between(key, low, high, limit)
  return redis.call('ZRANGEBYSCORE', key, text(low), text(high), 'LIMIT', '0', text(limit))
end

local function first_in(key, band, limit)
  return first_between(key, band, band + bands.WIDTH - 1, limit)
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

-- Tells each id's replica to ask for its state. A message can arrive late, so it never grants anything itself.
local function wake(key, ids)
  local by_replica = {}
  for _, id in ipairs(ids) do
    local replica = replica_of(id)
    by_replica[replica] = by_replica[replica] or {}
    table.insert(by_replica[replica], id)
  end
  for replica, its_ids in pairs(by_replica) do
    batch.publish({ type = 'bulkhead', key = key, ids = its_ids }, replica)
  end
end

-- The arguments of the next ZADD. Every call of a batch reuses the table, since growing one is slow.
local writes = {}

-- Writes are collected until `save`, so that a call of any size needs few commands. `bulkhead` is from apply.lua.
local function put(bulkhead, member, score)
  local size = bulkhead.unsaved + 2
  writes[size - 1], writes[size] = text(score), member
  bulkhead.unsaved, bulkhead.changed = size, true
end

local function save(bulkhead)
  if bulkhead.unsaved > 0 then redis.call('ZADD', bulkhead.key, unpack(writes, 1, bulkhead.unsaved)) end
  bulkhead.unsaved = 0
end

local function remove_notes(key, ids)
  local notes = {}
  for i = 1, #ids do notes[i] = note_of(ids[i]) end
  redis.call('ZREM', key, unpack(notes))
end

return {
  band_of = band_of,
  count_between = count_between,
  count_in = count_in,
  first_between = first_between,
  first_in = first_in,
  note_of = note_of,
  id_of = id_of,
  replica_of = replica_of,
  wake = wake,
  put = put,
  save = save,
  remove_notes = remove_notes,
}
