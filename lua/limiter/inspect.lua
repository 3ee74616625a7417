-- Reads what operators are shown of a subject, beyond what a peek answers. It writes nothing.
--
-- Keys   one for each rule, control, the subject's lock, members, the member's lock (or the subject's again)
-- Spec   rules
-- Args   periods?
-- Reply  1 if any member has keys, or else 0; when the last lockout ends, or 0;
--        then for each rule: used, and the plan of its last charge or ''.
--        Nothing, if `periods` does not include the present

local batch = require('lib.batch')
local algorithms = require('limiter.algorithms')
local lock = require('limiter.lock')
local reserved_bucket = require('limiter.reserved-bucket')
local resolve_rules = require('limiter.rules').resolve
local strings = require('limiter.strings')

-- The plan that strings.lua put after a value, unless the value has been charged without one since.
local function plan_of_string(packed, size)
  local state = packed:sub(5, size)
  if packed:sub(size + 1, size + #state) == state then return packed:match('^(%Z*)%z', size + #state + 1) end
end

local function last_plan(state, rule)
  local size = state.algorithm.size
  if rule.algorithm == 'sliding-log' then
    local newest = redis.call('LINDEX', state.key, '-1')
    return newest and newest:match('^(%Z*)%z', size + 1)
  end
  local packed = strings.get(state.key)
  if not packed then return end
  local may_have_pace = rule.algorithm == 'token-bucket'
  return plan_of_string(packed, size) or may_have_pace and plan_of_string(packed, size + reserved_bucket.PACE_SIZE)
end

local function inspect(keys, spec, args, now)
  local control_key, subject_lock, members_key, member_lock = unpack(keys, #spec.rules + 1)
  local rules = resolve_rules(spec.rules, strings.get(control_key), args.periods, now)
  if not rules then return {} end

  local values = { redis.call('EXISTS', members_key), math.max(lock.ends_at(subject_lock), lock.ends_at(member_lock)) }
  for i, rule in ipairs(rules) do
    local state = algorithms.load(keys[i], rule, now, algorithms.KEEP_DEBT)
    table.insert(values, state.used)
    table.insert(values, last_plan(state, rule) or '')
  end
  return values
end

return batch.run(inspect)
