-- Reads what operators are shown of a subject, beyond what a peek answers. It writes nothing.
--
-- Keys   one for each rule, control, the subject's lock, members, the member's lock (or the subject's again)
-- Spec   rules
-- Args   periods?
-- Reply  1 if any member has keys, or else 0; when the last lockout ends, or 0;
--        then for each rule: used, and the plan of its last charge or ''. Nothing, if `periods` does not include the present

--#include lib/batch
--#include limiter/algorithms
--#include limiter/apply-control
--#include limiter/lock
--#include limiter/periods

-- The plan that `with_plan` put after a value, unless the value has been charged without one since.
local function plan_of_string(packed, size)
  local state = packed:sub(5, size)
  if packed:sub(size + 1, size + #state) == state then return packed:match('^(%Z*)%z', size + #state + 1) end
end

local function last_plan(key, rule)
  if rule.algorithm == 'sliding-log' then
    local newest = redis_call('LINDEX', key, '-1')
    return newest and newest:match('^(%Z*)%z', rule.code.size + 1)
  end
  local packed = get_string(key)
  if not packed then return end
  local size, pace_size = rule.code.size, rule.code.pace_size
  return plan_of_string(packed, size) or pace_size and plan_of_string(packed, size + pace_size)
end

return run_batch(function(keys, spec, args, now)
  local control_key, subject_lock, members_key, member_lock = unpack(keys, #spec.rules + 1)
  local rules = apply_control(spec.rules, get_string(control_key), now)
  if args.periods and not set_periods(rules, args.periods, now) then return {} end

  local values = { redis_call('EXISTS', members_key), math.max(locked_until(subject_lock), locked_until(member_lock)) }
  for i, rule in ipairs(rules) do
    table.insert(values, algorithm_of(rule).load(keys[i], rule, now, KEEP_DEBT).used)
    table.insert(values, last_plan(keys[i], rule) or '')
  end
  return values
end)
