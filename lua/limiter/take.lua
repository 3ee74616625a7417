-- Charges every rule of a limiter, or none.
--
-- Keys   control, one for each rule; with blockMs or members, lock; with members, members and the member's lock
-- Spec   rules, blockMs?
-- Args   the cost for every rule, or { costs (by rule), peek?, member? }
-- Reply  for each rule: used, reset (ms), mark. Then, unless it is allowed and the subject has no control key:
--        verdict, time blocked (ms), the control key's text, and each rule's wait (ms)

--#include limiter/algorithms

local ALLOWED, LIMITED, TOO_COSTLY, LOCKED, BANNED = 0, 1, 2, 3, 4
local NEVER = -1

-- A script defines its functions anew on every run, so the general case is defined only when a call needs it.
local general
local function define_general()
  --#include limiter/take-any
  general = take_any
  return general
end

local type, state = type, new_state()

-- The usual case, kept short for speed: one rule, no other key, a cost that it can hold, and no operator involved.
local function take(first_key, key_count, spec, cost, now, reply, size)
  local rule = spec.rules[1]
  if key_count > 2 or found[first_key] or type(cost) ~= 'number' or cost == 0 or cost > rule.capacity then
    return (general or define_general())(first_key, spec, cost, now, reply, size)
  end

  local algorithm, key = rule.code or algorithm_of(rule), KEYS[first_key + 1]
  algorithm.load(state, key, written[key] or found[first_key + 1], rule, now)
  local excess = state.used + cost - rule.capacity
  if excess <= 0 then
    local reset_ms = algorithm.charge(state, rule, cost, now)
    reply[size + 1], reply[size + 2], reply[size + 3] = state.used, reset_ms, state.mark
    return size + 3
  end

  local wait_ms = algorithm.wait_ms(state, rule, excess, now)
  reply[size + 1], reply[size + 2], reply[size + 3] = state.used, leave_unspent(algorithm, state, rule, now), state.mark
  reply[size + 4], reply[size + 5], reply[size + 6], reply[size + 7] = LIMITED, 0, '', wait_ms
  return size + 7
end

return write_strings(run_calls(take))
