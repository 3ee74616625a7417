-- The rules that hold for one call: those that it was sent with, under an operator's override, and with their periods.
--
-- A subject's control key holds what operators have set, as JSON: { override?: { limits }, ban?: {} }.
-- Either part may have an expiresAt.

local MAX_LOG_LIMIT, MAX_LIMIT = 100000, 1000000000

-- An override or a ban, unless it is absent or has lapsed.
local function in_force(part, now)
  if part and (not part.expiresAt or part.expiresAt > now) then return part end
end

local function overridden(rule, limits)
  local limit, burst = limits.limit or rule.limit, limits.burst or rule.burst
  -- The override may have been set for an earlier declaration, with another algorithm.
  if not rule.calendar then limit = math.min(limit, rule.algorithm == 'sliding-log' and MAX_LOG_LIMIT or MAX_LIMIT) end
  return {
    algorithm = rule.algorithm,
    aligned = rule.aligned,
    perMember = rule.perMember,
    calendar = rule.calendar,
    plan = rule.plan,
    limit = limit,
    windowMs = not rule.calendar and limits.windowMs or rule.windowMs,
    capacity = rule.algorithm == 'token-bucket' and limit > 0 and burst or limit,
  }
end

-- Gives each calendar rule its `bounds`. `periods` has a list of times for each rule, which is empty for the others.
-- Returns false unless `now` is in one of the periods, with a further one after it.
local function set_bounds(rules, periods, now)
  for i, rule in ipairs(rules) do
    local bounds = periods[i]
    if rule.calendar and (now < bounds[1] or now >= bounds[#bounds - 1]) then return false end
    rule.bounds = bounds
  end
  return true
end

-- Returns the rules, and the subject's ban if it has one. `control_text` and `periods` may be absent.
--
-- Returns nothing if `periods` does not include the present: the caller's clock is far off. The script must then change
-- nothing and reply nothing, and the caller asks again with the periods around the time in that reply.
local function resolve(declared, control_text, periods, now)
  local rules, ban = declared, nil
  if control_text then
    local control = cjson.decode(control_text)
    local override = in_force(control.override, now)
    rules, ban = {}, in_force(control.ban, now)
    for i, rule in ipairs(declared) do
      local limits = override and override.limits[rule.name]
      rules[i] = limits and overridden(rule, limits) or rule
    end
  end
  if periods and not set_bounds(rules, periods, now) then return end
  return rules, ban
end

return { resolve = resolve, in_force = in_force }
