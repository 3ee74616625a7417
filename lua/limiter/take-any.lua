-- A take with whatever a limiter can have: several rules, members, a lockout, an operator's override or ban.

--#include limiter/under-control
--#include limiter/members
--#include limiter/lock

local states = {}

local function take_any(first_key, spec, args, now, reply, size)
  local rules, control = spec.rules, found[first_key]
  local count = #rules
  local costs, peek, member, ban
  if type(args) == 'table' then costs, peek, member = args.costs, args.peek, args.member end
  if control then rules, ban = under_control(rules, control, now) end

  local verdict, shared_rule_refused = ALLOWED, false
  for i = 1, count do
    local rule, cost, key, state = rules[i], costs and costs[i] or args, KEYS[first_key + i], states[i]
    if not state then
      state = new_state()
      states[i] = state
    end
    local algorithm = rule.code or algorithm_of(rule)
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
    state.wait_ms = wait_ms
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

  local member_ms = blocked_ms
  for i = 1, count do
    local rule, cost, state = rules[i], verdict == ALLOWED and (costs and costs[i] or args) or 0, states[i]
    local reset_ms
    if peek then
      reset_ms = rule.code.reset_ms(state, rule, now)
    elseif cost > 0 then
      reset_ms = rule.code.charge(state, rule, cost, now)
    else
      reset_ms = leave_unspent(rule.code, state, rule, now)
    end
    if member and rule.perMember and reset_ms > member_ms then member_ms = reset_ms end
    reply[size + 1], reply[size + 2], reply[size + 3] = state.used, reset_ms, state.mark
    size = size + 3
  end
  if member and member_ms > 0 and not peek and not ban then
    index_member(KEYS[first_key + count + 2], member, member_ms)
  end
  if verdict == ALLOWED and not control then return size end

  reply[size + 1], reply[size + 2], reply[size + 3] = verdict, blocked_ms, control or ''
  for i = 1, count do reply[size + 3 + i] = states[i].wait_ms end
  return size + 3 + count
end
