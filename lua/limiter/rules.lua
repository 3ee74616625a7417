-- A rule is { name, algorithm, limit, windowMs, burst?, capacity, aligned?, perMember? }.
-- A subject's control key holds what operators have set, as JSON: { override?: { limits }, ban?: {} }.
-- Either part may have an expiresAt.

--#include limiter/token-bucket
--#include limiter/fixed-window
--#include limiter/sliding-log
--#include limiter/in-force

local ALGORITHMS = { ['token-bucket'] = bucket, ['fixed-window'] = window, ['sliding-log'] = log }
local MAX_LOG_LIMIT = 100000

local function overridden(rule, limits)
  local limit, burst = limits.limit or rule.limit, limits.burst or rule.burst
  if rule.algorithm == 'sliding-log' then limit = math.min(limit, MAX_LOG_LIMIT) end
  return {
    algorithm = rule.algorithm,
    aligned = rule.aligned,
    perMember = rule.perMember,
    limit = limit,
    windowMs = limits.windowMs or rule.windowMs,
    capacity = rule.algorithm == 'token-bucket' and limit > 0 and burst or limit,
  }
end

-- The rules that hold for a subject whose control key has this text, and its ban, if any.
local function under_control(rules, text, now)
  local control = cjson.decode(text)
  local override = in_force(control.override, now)
  local effective = {}
  for i, rule in ipairs(rules) do
    local limits = override and override.limits[rule.name]
    effective[i] = limits and overridden(rule, limits) or rule
  end
  return effective, in_force(control.ban, now)
end

-- Lists a member for as long as its keys live, so that a reset of the subject can find them.
local function index_member(members_key, member, ms)
  redis_call('ZADD', members_key, 'GT', redis_now + ttl_ms(ms), member)
  local lapsed = math.min(redis_call('ZCOUNT', members_key, '-inf', redis_now), 16)
  if lapsed > 0 then redis_call('ZREMRANGEBYRANK', members_key, 0, lapsed - 1) end
  keep_at_least(members_key, ms)
end
