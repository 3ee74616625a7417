-- Appends a record to the audit log, and drops the one that no longer fits.
--
-- Keys   audit (hash: 'last' to the newest id, and each id to '<policy> <record>'),
--        audit-index (sorted set in lexical order: '<policy>:<padded id>')
-- Spec   how many records are kept
-- Args   policy, record (JSON)
-- Reply  the record's id

local batch = require('lib.batch')
local audit = require('fleet.audit')

local function audit_begin(keys, kept, args)
  local audit_key, index_key = unpack(keys)

  local id = redis.call('HINCRBY', audit_key, 'last', 1)
  -- An index that has outlived its log would name the new records.
  if id == 1 then redis.call('UNLINK', index_key) end
  audit.write(audit_key, id, args.policy, args.record)
  redis.call('ZADD', index_key, 0, audit.index_entry(args.policy, id))

  local oldest_policy = audit.read(audit_key, id - kept)
  if oldest_policy then
    redis.call('HDEL', audit_key, id - kept)
    redis.call('ZREM', index_key, audit.index_entry(oldest_policy, id - kept))
  end
  return { id }
end

return batch.run(audit_begin)
