-- Charges every rule of a limiter, or none.
--
-- Keys   control, one for each rule; with blockMs or members, lock; with members, members and the member's lock
-- Spec   rules, blockMs?
-- Args   the cost for every rule, or { costs (by rule), peek?, member? }
-- Reply  verdict; for each rule: used, wait (ms), reset (ms), mark;
--        then, if either matters: time blocked (ms), the control key's text

--#include limiter/rules

local ALLOWED, LIMITED, TOO_COSTLY, LOCKED, BANNED = 0, 1, 2, 3, 4
local NEVER = -1

local function lock(key, block_ms, now)
  store(key, tostring(now + block_ms), block_ms)
  return block_ms
end

-- A lock far longer than blockMs means that the clock has stepped back, or that blockMs was lowered.
local function locked_ms(key, block_ms, peek, now)
  local left_ms = stored[key] and stored[key] - now or 0
  if left_ms <= 2 * block_ms then return math.max(left_ms, 0) end
  return peek and block_ms or lock(key, block_ms, now)
end

local states = {}

return run_batch(function(keys, spec, args, now)
  local rules, block_ms, control = spec.rules, spec.blockMs, stored[keys[1]]
  local count = #rules
  local lock_key, members_key, member_lock_key = keys[count + 2], keys[count + 3], keys[count + 4]
  local costs, peek, member, ban
  if type(args) == 'table' then costs, peek, member = args.costs, args.peek, args.member end
  if control then rules, ban = under_control(rules, control, now) end

  local verdict, shared_rule_refused = ALLOWED, false
  local reply = { ALLOWED, 0, 0, 0, 0 }
  for i = 1, count do
    local rule, cost = rules[i], costs and costs[i] or args
    local algorithm = ALGORITHMS[rule.algorithm]
    local state = algorithm.load(keys[i + 1], rule, now)
    local excess, wait_ms = state.used + cost - rule.capacity, 0
    if cost > rule.capacity then
      verdict, wait_ms = TOO_COSTLY, NEVER
    elseif excess > 0 then
      if verdict == ALLOWED then verdict = LIMITED end
      wait_ms = algorithm.wait_ms(state, rule, excess, now)
      shared_rule_refused = shared_rule_refused or not rule.perMember
    end
    states[i], reply[4 * i - 1] = state, wait_ms
  end

  local blocked_ms = 0
  if ban then
    verdict, blocked_ms = BANNED, ban.expiresAt and ban.expiresAt - now or NEVER
  elseif block_ms then
    blocked_ms = locked_ms(lock_key, block_ms, peek, now)
    if member then blocked_ms = math.max(blocked_ms, locked_ms(member_lock_key, block_ms, peek, now)) end
    if blocked_ms > 0 then
      verdict = LOCKED
    elseif verdict == LIMITED and not peek then
      -- A member that runs out of its own allowance does not lock the others out.
      blocked_ms = lock(shared_rule_refused and lock_key or member_lock_key, block_ms, now)
    end
  end

  local member_ms = blocked_ms
  for i = 1, count do
    local rule, cost, state = rules[i], verdict == ALLOWED and (costs and costs[i] or args) or 0, states[i]
    local algorithm = ALGORITHMS[rule.algorithm]
    local reset_ms
    if not peek and (cost > 0 or state.rebased) then
      reset_ms = algorithm.charge(state, rule, cost, now)
    else
      reset_ms = algorithm.reset_ms(state, rule, now)
      if state.retimed and not peek then keep_at_least(state.key, reset_ms) end
    end
    if rule.perMember and reset_ms > member_ms then member_ms = reset_ms end
    reply[4 * i - 2], reply[4 * i], reply[4 * i + 1] = state.used, reset_ms, state.mark
  end
  if member and member_ms > 0 and not peek and not ban then index_member(members_key, member, member_ms) end

  reply[1] = verdict
  if control or blocked_ms ~= 0 then reply[4 * count + 2], reply[4 * count + 3] = blocked_ms, control or '' end
  return reply
end)
