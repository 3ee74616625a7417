-- Replaces a policy's patch, if it is still the one that the new patch was merged from.
--
-- Keys   marks, mark-expiry, names, seen, patches, meta
-- Args   policy, expected (JSON, or '' for none), patch (the same), expiresAt (of its last field; absent for never)
-- Reply  1 if it was replaced, 0 if someone else wrote first

local batch = require('lib.batch')
local clock = require('lib.clock')
local marks = require('fleet.marks')

local function write_patch(keys, _, args)
  local mark_keys = marks.name_keys(keys)
  local patches_key, meta_key = keys[5], keys[6]
  local policy, mark = args.policy, args.policy .. ':patch'

  if (redis.call('HGET', patches_key, policy) or '') ~= args.expected then return { 0 } end
  if args.patch == args.expected then return { 1 } end

  redis.call('HINCRBY', meta_key, 'revision', 1)
  if args.patch == '' then
    redis.call('HDEL', patches_key, policy)
    marks.remove(mark_keys, mark)
  else
    redis.call('HSET', patches_key, policy, args.patch)
    marks.set(mark_keys, policy, mark, args.expiresAt, clock.redis_now)
  end
  batch.publish({ type = 'config' })
  return { 1 }
end

return batch.run(write_patch)
