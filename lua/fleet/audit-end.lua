-- Completes an audit record with the result of its change, and publishes it.
--
-- Keys   audit, meta
-- Args   id, policy, record (JSON)
-- Reply  the number of operators' changes, by which a heartbeat can tell that Redis has since lost this one

local batch = require('lib.batch')
local audit = require('fleet.audit')

local function audit_end(keys, _, args)
  local audit_key, meta_key = unpack(keys)

  -- Had Redis lost its data meanwhile, the id could be free, or another change's.
  if audit.read(audit_key, args.id) == args.policy then audit.write(audit_key, args.id, args.policy, args.record) end
  batch.publish({ type = 'audit', id = args.id, record = args.record })
  return { redis.call('HINCRBY', meta_key, 'changes', 1) }
end

return batch.run(audit_end)
