-- The rules that hold for one call: those that it was sent with, under what operators have set, and with their periods.
--
-- A subject's control key holds what operators have set, as JSON: { override?: { limits }, baseOverride?: { limits },
-- ban?: {}, assignment?: { key } }. Any part but baseOverride may have an expiresAt. control.lua writes it.

local MAX_LOG_LIMIT, MAX_LIMIT = 100000, 1000000000

-- A part of the control key, unless it is absent or has lapsed.
local function in_force(part, now)
  if part and (not part.expiresAt or part.expiresAt > now) then return part end
end

local function overridden(rule, limits)
  local copy = {}
  for field, value in pairs(rule) do copy[field] = value end
  local limit, burst = limits.limit or rule.limit, limits.burst or rule.burst
  -- The override may have been set for an earlier declaration, with another algorithm.
  if not rule.calendar then
    limit = math.min(limit, rule.algorithm == 'sliding-log' and MAX_LOG_LIMIT or MAX_LIMIT)
    copy.windowMs = limits.windowMs or rule.windowMs
  end
  copy.limit, copy.burst = limit, burst
  copy.capacity = rule.algorithm == 'token-bucket' and limit > 0 and burst or limit
  return copy
end

local function with_override(rules, override)
  if not override then return rules end
  local result = {}
  for i, rule in ipairs(rules) do
    local limits = override.limits[rule.name]
    result[i] = limits and overridden(rule, limits) or rule
  end
  return result
end

-- Returns the rules and the ban.
local function under_control(spec, control_text, now)
  local plans = spec.plans and require('limiter.plans')
  local sole_key = plans and plans.sole_assignment(control_text, now)
  if sole_key then return plans.rules_under(spec, sole_key) end

  local control = cjson.decode(control_text)
  local assignment = plans and in_force(control.assignment, now)
  local rules = assignment and plans.rules_under(spec, assignment.key) or spec.rules
  rules = with_override(with_override(rules, control.baseOverride), in_force(control.override, now))
  return rules, in_force(control.ban, now)
end

-- Gives each calendar rule its `bounds`. `periods` has a list of times for each rule, which is empty for the others,
-- and then the lists that only plans need. Returns false unless `now` is in one of the periods, with another after it.
local function set_bounds(rules, periods, now)
  for i, rule in ipairs(rules) do
    local bounds = periods[rule.periods_index or i]
    if rule.calendar and (now < bounds[1] or now >= bounds[#bounds - 1]) then return false end
    rule.bounds = bounds
  end
  return true
end

-- Returns the rules, and the subject's ban if it has one. `control_text` and `periods` may be absent.
--
-- Returns nothing if `periods` does not include the present: the caller's clock is far off. The script must then change
-- nothing and reply nothing, and the caller asks again with the periods around the time in that reply.
local function resolve(spec, control_text, periods, now)
  local rules, ban = spec.rules, nil
  if control_text then rules, ban = under_control(spec, control_text, now) end
  if periods and not set_bounds(rules, periods, now) then return end
  return rules, ban
end

return { resolve = resolve, in_force = in_force }
