-- Corrects the cost of an earlier take. A refund reaches only the charge it belongs to. An overrun is charged now,
-- past the limit if need be, up to a debt of one capacity.
--
-- Keys   as for take
-- Spec   as for take
-- Args   member?; receipts, by rule: change (actual less estimated cost), and of the take: at, used, resetMs,
--        windowMs, mark
-- Reply  nothing

--#include limiter/rules

return run_batch(function(keys, spec, args, now)
  local rules, control = spec.rules, stored[keys[1]]
  local members_key = keys[#rules + 3]
  if control then rules = under_control(rules, control, now) end

  local states = {}
  for i, rule in ipairs(rules) do states[i] = ALGORITHMS[rule.algorithm].load(keys[i + 1], rule, now) end

  for i, rule in ipairs(rules) do
    local algorithm, state, receipt = ALGORITHMS[rule.algorithm], states[i], args.receipts[i]
    local overrun = math.min(receipt.change, 2 * rule.capacity - state.used)
    if receipt.change < 0 then
      algorithm.refund(state, rule, -receipt.change, receipt, now)
    elseif overrun > 0 then
      local reset_ms = algorithm.charge(state, rule, overrun, now)
      if rule.perMember then index_member(members_key, args.member, reset_ms) end
    end
  end
  return {}
end)
