-- One take: charges every rule of a limiter, or none.
--
-- Keys   one for each rule, control; with blockMs or members, the subject's lock; with members, members and the
--        member's lock
-- Spec   rules, plans? (see plans.lua), blockMs?
-- Args   the cost for every rule, or { costs (by rule), peek?, member?, periods?, maxDelayMs?, maxWaitMs? }.
--        `periods` is for calendar rules. `maxDelayMs` asks for a reservation.
--        A refusal whose wait is within `maxWaitMs` starts no lockout
-- Reply  for each rule: used, reset (ms), charge id, and its algorithm's detail if it has one.
--        Then, unless it is allowed at once and the subject has no control key:
--        the outcome, time blocked (ms), the control key's text, and each rule's wait (ms).
--        Then, for a reservation that must wait, the charge id that each rule had before it, and each rule's padding.
--        Nothing, if `periods` does not include the present

local algorithms = require('limiter.algorithms')
local strings = require('limiter.strings')

-- How a take ends.
local ALLOWED, LIMITED, TOO_COSTLY, LOCKED, BANNED = 0, 1, 2, 3, 4
-- A wait that does not end.
local NEVER = -1

-- By rule, for the call in hand. They are shared between calls, since a new table costs as much as a rule's arithmetic.
local states, waits = {}, {}

-- The long form of the arguments. Calls with the same spec and cost share it.
local function expand_cost(spec, cost)
  if spec.cost ~= cost then
    local costs = {}
    for i = 1, #spec.rules do costs[i] = cost end
    spec.cost, spec.args = cost, { costs = costs }
  end
  return spec.args
end

-- Fills in each rule's state and wait, and returns the outcome by the rules alone.
local function measure(keys, rules, costs, now)
  local outcome = ALLOWED
  for i = 1, #rules do
    local rule, cost = rules[i], costs[i]
    local state = algorithms.load(keys[i], rule, now)
    local excess, wait_ms = state.used + cost - rule.capacity, 0
    if cost > rule.capacity then
      outcome, wait_ms = TOO_COSTLY, NEVER
    elseif excess > 0 then
      outcome, wait_ms = math.max(outcome, LIMITED), state.algorithm.wait_ms(state, rule, excess, now)
    end
    states[i], waits[i] = state, wait_ms
  end
  return outcome
end

-- The lock that a refusal sets, if any. Only a rule whose wait is more than the caller accepts counts, and a member
-- that runs out of its own allowance does not lock the others out.
local function lock_for(rules, accepted_ms, subject_lock, member_lock)
  local key
  for i, rule in ipairs(rules) do
    if waits[i] > accepted_ms then
      if not rule.perMember then return subject_lock end
      key = member_lock
    end
  end
  return key
end

-- Charges the rules, unless it is a peek or a refusal. Returns their part of the reply, and how long the member's keys
-- are needed for.
local function charge_rules(rules, args, allowed, now)
  -- The nils reserve room, since growing a table is slow.
  local values, size, member_ms = { nil, nil, nil, nil }, 0, 0
  for i = 1, #rules do
    local rule, state, cost = rules[i], states[i], args.costs[i]
    local algorithm = state.algorithm
    local reset_ms
    if args.peek then
      reset_ms = algorithm.reset_ms(state, rule, now)
    elseif allowed and cost > 0 then
      reset_ms = algorithm.charge(state, rule, cost, now)
    elseif state.rebased then
      reset_ms = algorithm.charge(state, rule, 0, now)
    else
      require('limiter.notes').update(state, rule)
      -- Under longer limits, the state must outlive its old TTL.
      reset_ms = algorithm.reset_ms(state, rule, now)
      if reset_ms > 0 then algorithm.keep(state, reset_ms) end
    end
    if rule.perMember and reset_ms > member_ms then member_ms = reset_ms end

    values[size + 1], values[size + 2], values[size + 3] = state.used, reset_ms, state.charge_id
    size = size + 3
    if algorithm.detail then
      size = size + 1
      values[size] = algorithm.detail(state, rule, now)
    end
  end
  return values, member_ms
end

local function append(list, items, count)
  local size = #list
  for i = 1, count do list[size + i] = items[i] end
end

local function take(keys, spec, args, now)
  if type(args) == 'number' then args = expand_cost(spec, args) end
  local rules, block_ms, peek, member = spec.rules, spec.blockMs, args.peek, args.member
  local control_key, subject_lock, members_key, member_lock = unpack(keys, #rules + 1)

  local control, ban = strings.get(control_key), nil
  if control or args.periods then
    rules, ban = require('limiter.rules').resolve(spec, control, args.periods, now)
    if not rules then return {} end
  end

  -- A ban or a lockout refuses the call, whatever the rules say.
  local outcome, blocked_ms = measure(keys, rules, args.costs, now), 0
  if ban then
    outcome, blocked_ms = BANNED, ban.expiresAt and ban.expiresAt - now or NEVER
  elseif block_ms then
    local lock = require('limiter.lock')
    blocked_ms = lock.left_ms(subject_lock, block_ms, peek, now)
    if member then blocked_ms = math.max(blocked_ms, lock.left_ms(member_lock, block_ms, peek, now)) end
    if blocked_ms > 0 then outcome = LOCKED end
  end

  -- A call that is over the limit may reserve a later slot. If it does not, it may start a lockout.
  local replaced_ids, paddings
  if outcome == LIMITED and args.maxDelayMs then
    replaced_ids, paddings = require('limiter.reserve').prepare(states, rules, args.costs, waits, args.maxDelayMs, now)
    if replaced_ids then outcome = ALLOWED end
  end
  if outcome == LIMITED and block_ms and not peek then
    local lock_key = lock_for(rules, args.maxWaitMs or 0, subject_lock, member_lock)
    if lock_key then blocked_ms = require('limiter.lock').start(lock_key, block_ms, now) end
  end

  local values, member_ms = charge_rules(rules, args, outcome == ALLOWED, now)
  if member and not peek and not ban then
    local listed_ms = math.max(member_ms, blocked_ms)
    if listed_ms > 0 then require('limiter.members').add(members_key, member, listed_ms) end
  end

  if outcome ~= ALLOWED or control or replaced_ids then
    append(values, { outcome, blocked_ms, control or '' }, 3)
    append(values, waits, #rules)
  end
  if replaced_ids then
    append(values, replaced_ids, #rules)
    append(values, paddings, #rules)
  end
  return values
end

return { take = take }
