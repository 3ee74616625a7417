-- Corrects the cost of an earlier take. A refund reaches only the charge it belongs to. An overrun is charged now,
-- past the limit if need be, up to a debt of one capacity.
--
-- Keys   as for take, then gaps
-- Spec   as for take
-- Args   member?; periods?; corrections, by rule: change (actual less estimated cost), and of the take: at, used, resetMs,
--        windowMs, chargeId; for a bucket's refund, refundMs; and replacedId if it was a reservation that is given back whole
-- Reply  1, or nothing if `periods` does not include the present

--#include lib/batch
--#include limiter/algorithms
--#include limiter/apply-control
--#include limiter/gaps
--#include limiter/members
--#include limiter/periods

-- Reservations may have filled the room for debt, so a reserved bucket takes up to a capacity from each overrun.
local function room_for_debt(state, rule)
  local room = 2 * rule.capacity - state.used
  if state.charge_id < FIRST_RESERVED_ID then return room end
  return math.max(room, math.min(rule.capacity, MAX_USED - state.used))
end

local function settle(keys, spec, args, now)
  local control_key, _, members_key = unpack(keys, #spec.rules + 1)
  local rules = apply_control(spec.rules, get_string(control_key), now)
  if args.periods and not set_periods(rules, args.periods, now) then return {} end

  local states = {}
  for i, rule in ipairs(rules) do states[i] = algorithm_of(rule).load(keys[i], rule, now, KEEP_DEBT) end

  for i, rule in ipairs(rules) do
    local state, correction = states[i], args.corrections[i]
    local overrun = math.min(correction.change, room_for_debt(state, rule))
    if correction.refundMs and state.charge_id >= FIRST_RESERVED_ID then
      refund_reserved(state, rule, correction, keys[#keys], now)
    elseif correction.change < 0 then
      rule.code.refund(state, rule, -correction.change, correction, now)
    elseif overrun > 0 then
      local reset_ms = rule.code.charge(state, rule, overrun, now)
      if rule.perMember then index_member(members_key, args.member, reset_ms) end
    end
  end
  return { 1 }
end

local reply = run_batch(settle)
--#include limiter/save-strings
return reply
