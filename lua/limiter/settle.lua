-- Corrects the cost of an earlier take. A refund reaches only the charge it belongs to. An overrun is charged now,
-- past the limit if need be, up to a debt of one capacity.
--
-- Keys   as for take
-- Spec   as for take
-- Args   member?; receipts, by rule: change (actual less estimated cost), and of the take: at, used, resetMs,
--        windowMs, mark
-- Reply  nothing

--#include limiter/algorithms
--#include limiter/under-control
--#include limiter/members

local function settle(first_key, _, spec, args, now, _, size)
  local rules, control = spec.rules, found[first_key]
  local members_key = KEYS[first_key + #rules + 2]
  if control then rules = under_control(rules, control, now) end

  local states = {}
  for i, rule in ipairs(rules) do
    local key = KEYS[first_key + i]
    states[i] = { settling = true }
    algorithm_of(rule).load(states[i], key, written[key] or found[first_key + i], rule, now)
  end

  for i, rule in ipairs(rules) do
    local algorithm, state, receipt = algorithm_of(rule), states[i], args.receipts[i]
    local overrun = math.min(receipt.change, 2 * rule.capacity - state.used)
    if receipt.change < 0 then
      algorithm.refund(state, rule, -receipt.change, receipt, now)
    elseif overrun > 0 then
      local reset_ms = algorithm.charge(state, rule, overrun, now)
      if rule.perMember then index_member(members_key, args.member, reset_ms) end
    end
  end
  return size
end

return write_strings(run_calls(settle))
