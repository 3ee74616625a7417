-- One page of the audit log, newest first.
--
-- Keys   audit, audit-index
-- Args   count, before (an id; absent to start at the newest), policy (absent for all),
--        texts (a record must contain each of them)
-- Reply  id and record (JSON, or '' if it lacks one of the texts) in pairs

local batch = require('lib.batch')
local audit = require('fleet.audit')

local function ids_before(before, count)
  local ids = {}
  for id = before - 1, math.max(before - count, 1), -1 do ids[#ids + 1] = id end
  return ids
end

local function policy_ids_before(index_key, policy, before, count)
  local newest, oldest = '(' .. audit.index_entry(policy, before), '[' .. policy .. ':'
  local ids = redis.call('ZREVRANGEBYLEX', index_key, newest, oldest, 'LIMIT', 0, count)
  for i, entry in ipairs(ids) do ids[i] = audit.id_of(entry) end
  return ids
end

local function contains_all(record, texts)
  for _, text in ipairs(texts) do
    if not record:find(text, 1, true) then return false end
  end
  return true
end

local function read_audit(keys, _, args)
  local audit_key, index_key = unpack(keys)

  local next_id = (tonumber(redis.call('HGET', audit_key, 'last')) or 0) + 1
  local before = math.min(args.before or next_id, next_id)
  local ids = args.policy and policy_ids_before(index_key, args.policy, before, args.count)
    or ids_before(before, args.count)

  local reply = {}
  for _, id in ipairs(ids) do
    local _, record = audit.read(audit_key, id)
    if record then
      reply[#reply + 1] = id
      reply[#reply + 1] = contains_all(record, args.texts) and record or ''
    end
  end
  return reply
end

return batch.run(read_audit)
