-- Charges every rule of a limiter, or none.
--
-- Keys   control, one for each rule; with blockMs or members, lock; with members, members and the member's lock
-- Spec   rules, blockMs?
-- Args   the cost for every rule, or { costs (by rule), peek?, member? }
-- Reply  verdict; for each rule: used, wait (ms), reset (ms), mark;
--        then, if either matters: time blocked (ms), the control key's text

--#include limiter/rules
--#include limiter/lock

local ALLOWED, LIMITED, TOO_COSTLY, LOCKED, BANNED = 0, 1, 2, 3, 4
local NEVER = -1

local type, states = type, {}

local function take(first_key, _, spec, args, now, reply, size)
  local rules, control = spec.rules, found[first_key]
  local count = #rules
  local costs, peek, member, ban
  if type(args) == 'table' then costs, peek, member = args.costs, args.peek, args.member end
  if control then rules, ban = under_control(rules, control, now) end

  local verdict, shared_rule_refused = ALLOWED, false
  for i = 1, count do
    local rule, cost, key, state = rules[i], costs and costs[i] or args, KEYS[first_key + i], states[i]
    if not state then state = new_state(); states[i] = state end
    local algorithm = ALGORITHMS[rule.algorithm]
    algorithm.load(state, key, written[key] or found[first_key + i], rule, now)
    local excess, wait_ms = state.used + cost - rule.capacity, 0
    if excess > 0 then
      if cost > rule.capacity then
        verdict, wait_ms = TOO_COSTLY, NEVER
      else
        if verdict == ALLOWED then verdict = LIMITED end
        wait_ms = algorithm.wait_ms(state, rule, excess, now)
        shared_rule_refused = shared_rule_refused or not rule.perMember
      end
    end
    state.algorithm, state.wait_ms = algorithm, wait_ms
  end

  local blocked_ms = 0
  if ban then
    verdict, blocked_ms = BANNED, ban.expiresAt and ban.expiresAt - now or NEVER
  elseif spec.blockMs then
    local block_ms, subject_lock, member_lock = spec.blockMs, first_key + count + 1, first_key + count + 3
    blocked_ms = locked_ms(subject_lock, block_ms, peek, now)
    if member then blocked_ms = math.max(blocked_ms, locked_ms(member_lock, block_ms, peek, now)) end
    if blocked_ms > 0 then
      verdict = LOCKED
    elseif verdict == LIMITED and not peek then
      -- A member that runs out of its own allowance does not lock the others out.
      blocked_ms = lock(shared_rule_refused and subject_lock or member_lock, block_ms, now)
    end
  end

  size = size + 1
  reply[size] = verdict
  local member_ms = blocked_ms
  for i = 1, count do
    local rule, cost, state = rules[i], verdict == ALLOWED and (costs and costs[i] or args) or 0, states[i]
    local algorithm, reset_ms = state.algorithm, nil
    if not peek and (cost > 0 or state.rebased) then
      reset_ms = algorithm.charge(state, rule, cost, now)
    else
      reset_ms = algorithm.reset_ms(state, rule, now)
      if reset_ms > 0 and not peek then algorithm.keep(state, reset_ms) end
    end
    if member and rule.perMember and reset_ms > member_ms then member_ms = reset_ms end
    reply[size + 1] = state.used
    reply[size + 2] = state.wait_ms
    reply[size + 3] = reset_ms
    reply[size + 4] = state.mark
    size = size + 4
  end
  if member and member_ms > 0 and not peek and not ban then index_member(KEYS[first_key + count + 2], member, member_ms) end

  if not control and blocked_ms == 0 then return size end
  reply[size + 1], reply[size + 2] = blocked_ms, control or ''
  return size + 2
end

return write_strings(run_calls(take))
