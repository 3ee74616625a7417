-- A subject's control key holds what operators have set, as JSON: { override?: { limits }, ban?: {} }.
-- Either part may have an expiresAt.

--#include limiter/in-force

local MAX_LOG_LIMIT, MAX_LIMIT = 100000, 1000000000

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

-- The rules that hold for a subject whose control key has this text, or is missing, and its ban, if any.
local function apply_control(rules, text, now)
  if not text then return rules end
  local control = cjson.decode(text)
  local override = in_force(control.override, now)
  local effective = {}
  for i, rule in ipairs(rules) do
    local limits = override and override.limits[rule.name]
    effective[i] = limits and overridden(rule, limits) or rule
  end
  return effective, in_force(control.ban, now)
end
