-- Reads, sets or lifts an operator's override, ban or assigned plan on one subject.
--
-- Keys   control
-- Args   name, subject; to change something: part ('override', 'ban' or 'assignment'), value (absent to lift it),
--        forMs?, planKey (of an assignment), layer? (of an override to lift: 'temporary' or 'permanent'),
--        expected? (the `at` of what the change replaces, or false for nothing).
--        A value that is being restored brings its own `at` and `expiresAt`.
-- Reply  what was in force before, and what is now, as JSON. Then, if it is not what was expected, what was found

local batch = require('lib.batch')
local clock = require('lib.clock')
local in_force = require('limiter.rules').in_force

-- The parts in force, with each override under the name of its layer.
local function read_parts(key, now)
  local found = cjson.decode(redis.call('GET', key) or '{}')
  local parts = {
    permanent = found.baseOverride,
    ban = in_force(found.ban, now),
    assignment = in_force(found.assignment, now),
  }
  local top = in_force(found.override, now)
  if top then parts[top.expiresAt and 'temporary' or 'permanent'] = top end
  return parts
end

local function stored_form(parts)
  return {
    override = parts.temporary or parts.permanent,
    baseOverride = parts.temporary and parts.permanent,
    ban = parts.ban,
    assignment = parts.assignment,
  }
end

-- The key lives as long as the last of its parts.
local function save(key, control, text, now)
  local assignment = control.assignment
  if assignment and not control.override and not control.ban then
    -- For plans.lua.
    text = string.format('{"only":"%s %d",', assignment.key, assignment.expiresAt or 0) .. text:sub(2)
  end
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

-- Which of `parts` a change is to.
local function place_of(args, parts)
  if args.part ~= 'override' then return args.part end
  if args.value then return args.value.expiresAt and 'temporary' or 'permanent' end
  return args.layer or parts.temporary and 'temporary' or 'permanent'
end

local function read_or_change(keys, _, args, now)
  local key = keys[1]
  local parts = read_parts(key, now)
  local before = cjson.encode(stored_form(parts))
  if not args.part then return { before, before } end

  local value = args.value
  local is_restored = value and value.at
  if value then
    value.at, value.key = value.at or now, args.planKey
    if args.forMs then value.expiresAt = now + args.forMs end
  end
  local place = place_of(args, parts)
  -- An override that replaces none still hides the other layer, or is hidden by it, so its author must have seen that.
  -- An import restores both layers at once, so it expects only what is in each one's own place.
  local found = parts[place] or args.part == 'override' and not is_restored and (parts.temporary or parts.permanent)
  if args.expected ~= nil and args.expected ~= (found and found.at or false) then
    return { before, before, cjson.encode(found or {}) }
  end

  parts[place] = in_force(value, now)
  local control = stored_form(parts)
  local after = cjson.encode(control)
  save(key, control, after, now)
  batch.publish({ type = 'limiter', name = args.name, subject = args.subject, control = control, at = now })
  return { before, after }
end

return batch.run(read_or_change)
