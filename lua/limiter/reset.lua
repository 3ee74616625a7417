-- Forgets usage and lockouts. The keys of a subject's members cannot be named until the index has been read,
-- so the caller comes back with them until none is left.
--
-- Keys   members, then every key to delete
-- Args   the members whose keys are among them
-- Reply  some of the members still listed

--#include lib/batch

return run_batch(function(keys, _, members)
  local members_key = keys[1]
  if #keys > 1 then redis.call('UNLINK', unpack(keys, 2)) end
  if #members > 0 then redis.call('ZREM', members_key, unpack(members)) end
  return redis.call('ZRANGE', members_key, 0, 49)
end)
