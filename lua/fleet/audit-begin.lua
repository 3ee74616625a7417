-- Appends a record to the audit log, and drops one if the log is then too long.
--
-- Keys   audit         hash: 'last' to the newest id, 'ordered' to the newest id in audit-order, and each id to
--                      '<policy> <record>'
--        audit-index   in lexical order: '<policy>:<padded id>'
--        audit-order   in lexical order: 'all:<padded id>' and '<actor>:<padded id>'. The actor is a JSON string
--        audit-actors  each actor, by how many records it has
-- Spec   kept (in all), keptOfActor
-- Args   policy, record (JSON)
-- Reply  the record's id

local batch = require('lib.batch')
local audit = require('fleet.audit')

-- A stored log may have no order yet. Each call then adds this many of its records.
local ORDERED_AT_ONCE = 500

local function count_records(actors_key, actor, change)
  local count = (tonumber(redis.call('ZSCORE', actors_key, actor)) or 0) + change
  if count > 0 then redis.call('ZADD', actors_key, count, actor) else redis.call('ZREM', actors_key, actor) end
end

local function put_in_order(keys, last)
  local audit_key, _, order_key, actors_key = unpack(keys)
  local first = audit.last_ordered(audit_key, order_key, last - 1) + 1
  if redis.call('EXISTS', order_key) == 0 then redis.call('UNLINK', actors_key) end
  last = math.min(last, first + ORDERED_AT_ONCE - 1)
  for id = first, last do
    local _, record = audit.read(audit_key, id)
    if record then
      local actor = record:match('"actor":(".-"),"') or '""'
      redis.call('ZADD', order_key, 0, audit.index_entry('all', id), 0, audit.index_entry(actor, id))
      count_records(actors_key, actor, 1)
    end
  end
  redis.call('HSET', audit_key, 'ordered', last)
end

-- Only the actor with the most records loses one, its oldest. Returns whether one had to go.
local function drop_one(keys, spec)
  local audit_key, index_key, order_key, actors_key = unpack(keys)
  local actor, count = unpack(redis.call('ZRANGE', actors_key, -1, -1, 'WITHSCORES'))
  if not actor then return false end
  if tonumber(count) <= spec.keptOfActor and redis.call('ZCARD', order_key) <= 2 * spec.kept then return false end

  local oldest = redis.call('ZRANGEBYLEX', order_key, '(' .. actor .. ':', '(' .. actor .. ';', 'LIMIT', 0, 1)[1]
  count_records(actors_key, actor, -1)
  if not oldest then return true end
  local id = audit.id_of(oldest)
  local policy = audit.read(audit_key, id)
  redis.call('HDEL', audit_key, id)
  redis.call('ZREM', order_key, oldest, audit.index_entry('all', id))
  if policy then redis.call('ZREM', index_key, audit.index_entry(policy, id)) end
  return true
end

local function audit_begin(keys, spec, args)
  local audit_key, index_key = unpack(keys)

  local id = redis.call('HINCRBY', audit_key, 'last', 1)
  -- Indexes that have outlived their log would name the new records.
  if id == 1 then redis.call('UNLINK', unpack(keys, 2)) end
  audit.write(audit_key, id, args.policy, args.record)
  redis.call('ZADD', index_key, 0, audit.index_entry(args.policy, id))
  put_in_order(keys, id)
  for _ = 1, ORDERED_AT_ONCE do
    if not drop_one(keys, spec) then break end
  end
  return { id }
end

return batch.run(audit_begin)
