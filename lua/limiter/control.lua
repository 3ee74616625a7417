-- Reads, sets or lifts an operator's override or ban on one subject.
--
-- Keys   control
-- Args   name, subject; to change something: part ('override' or 'ban'), value (absent to lift it), forMs?
--        A value that is being restored brings its own `at` and `expiresAt`.
-- Reply  what was in force before, and what is now, as JSON

local batch = require('lib.batch')
local clock = require('lib.clock')
local in_force = require('limiter.rules').in_force

-- The key lives as long as the last of its parts.
local function save(key, control, text, now)
  local expires_at = now
  for _, part in pairs(control) do expires_at = math.max(expires_at, part.expiresAt or math.huge) end
  if expires_at == now then
    redis.call('DEL', key)
  elseif expires_at == math.huge then
    redis.call('SET', key, text)
  else
    redis.call('SET', key, text, 'PX', clock.ttl_ms(expires_at - now))
  end
end

local function read_or_change(keys, _, args, now)
  local key = keys[1]
  local found = cjson.decode(redis.call('GET', key) or '{}')
  local control = { override = in_force(found.override, now), ban = in_force(found.ban, now) }
  local before = cjson.encode(control)
  if not args.part then return { before, before } end

  local value = args.value
  if value then
    value.at = value.at or now
    if args.forMs then value.expiresAt = now + args.forMs end
  end
  control[args.part] = in_force(value, now)
  local after = cjson.encode(control)
  save(key, control, after, now)
  batch.publish({ type = 'limiter', name = args.name, subject = args.subject, control = control, at = now })
  return { before, after }
end

return batch.run(read_or_change)
