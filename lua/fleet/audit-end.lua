-- Completes an audit record with the result of its change, and publishes it.
--
-- Keys   audit
-- Args   id, policy, record (JSON)
-- Reply  nothing

--#include lib/publish
--#include fleet/audit

return run_batch(function(keys, _, args)
  local audit_key = keys[1]

  -- Had Redis lost its data meanwhile, the id could be free, or another change's.
  if load_record(audit_key, args.id) == args.policy then store_record(audit_key, args.id, args.policy, args.record) end
  publish({ type = 'audit', id = args.id, record = args.record })
  return {}
end)
