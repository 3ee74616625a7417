-- Looks through some of the audit log, newest first.
--
-- Keys   audit, audit-index, audit-order: see audit-begin.lua
-- Args   count (of records to look at), before (an id; absent to start at the newest), policy (absent for all),
--        texts (in lower case: a record must contain each of them, in either case)
-- Reply  the last id looked at, or 0 if there are no more; then id and record (JSON) in pairs

local batch = require('lib.batch')
local audit = require('fleet.audit')

local function indexed_ids(index_key, prefix, before, count)
  local newest, oldest = '(' .. audit.index_entry(prefix, before), '[' .. prefix .. ':'
  local ids = redis.call('ZREVRANGEBYLEX', index_key, newest, oldest, 'LIMIT', 0, count)
  for i, entry in ipairs(ids) do ids[i] = audit.id_of(entry) end
  return ids
end

-- The records that are not yet in order come first. Their ids have no gaps.
local function all_ids(order_key, last_ordered, before, count)
  local ids = {}
  for id = before - 1, math.max(before - count, last_ordered + 1), -1 do ids[#ids + 1] = id end
  for _, id in ipairs(indexed_ids(order_key, 'all', before, count - #ids)) do ids[#ids + 1] = id end
  return ids
end

local function contains_all(record, texts)
  local lower = texts[1] and record:lower()
  for _, text in ipairs(texts) do
    if not lower:find(text, 1, true) then return false end
  end
  return true
end

local function read_audit(keys, _, args)
  local audit_key, index_key, order_key = unpack(keys)

  local last = tonumber(redis.call('HGET', audit_key, 'last')) or 0
  local before = math.min(args.before or last + 1, last + 1)
  local ids = args.policy and indexed_ids(index_key, args.policy, before, args.count)
    or all_ids(order_key, audit.last_ordered(audit_key, order_key, last), before, args.count)

  local reply = { ids[args.count] or 0 }
  for _, id in ipairs(ids) do
    local _, record = audit.read(audit_key, id)
    if record and contains_all(record, args.texts) then
      reply[#reply + 1] = id
      reply[#reply + 1] = record
    end
  end
  return reply
end

return batch.run(read_audit)
