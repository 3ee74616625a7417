-- One take: charges every rule of a limiter, or none.
--
-- Keys   one for each rule, control; with blockMs or members, the subject's lock; with members, members and the
--        member's lock; then those of threshold.lua
-- Spec   rules, plans? (see plans.lua), blockMs?, maxBlockMs?, warns? (a rule has warnAt)
-- Args   the cost for every rule, or { costs (by rule), peek?, member?, periods?, maxDelayMs?, maxWaitMs? }.
--        `periods` is for calendar rules. `maxDelayMs` asks for a reservation.
--        A refusal whose wait is within `maxWaitMs` starts no lockout
-- Reply  for each rule: used, reset (ms), charge id, and its algorithm's detail if it has one.
--        Then, unless it is allowed at once and the subject has no control key:
--        the outcome, time blocked (ms), the control key's text, and each rule's wait (ms).
--        Then, for a reservation that must wait, the charge id that each rule had before it, and each rule's padding.
--        Then, with blockMs, when the subject's last lockout ends and its count, and the same of the member, or 0s.
--        Then, with warns, the crossings of threshold.lua.
--        Nothing, if `periods` does not include the present

local algorithms = require('limiter.algorithms')
local strings = require('limiter.strings')

-- How a take ends.
local ALLOWED, LIMITED, TOO_COSTLY, LOCKED, BANNED = 0, 1, 2, 3, 4
-- A wait that does not end.
local NEVER = -1
local NO_LOCK = { ends_at = 0, count = 0 }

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

-- The units that a refused call lacks of each perMember rule, or of each shared one, and 0 for the other rules.
-- Only a rule whose wait is more than the caller accepts counts. Returns nothing if there is none.
local function shortfalls(rules, args, per_member)
  local units, any = {}, false
  for i, rule in ipairs(rules) do
    local counts = waits[i] > (args.maxWaitMs or 0) and (rule.perMember or false) == per_member
    units[i] = counts and states[i].used + args.costs[i] - rule.capacity or 0
    any = any or counts
  end
  if any then return units end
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

-- The thresholds that the call's charges have reached, as the reply has them.
local function crossings(rules, args, now)
  local threshold, found = require('limiter.threshold'), {}
  for i, rule in ipairs(rules) do
    if args.costs[i] > 0 then threshold.check(found, states[i], rule, now) end
  end
  return threshold.encode(found)
end

local function append(list, items, count)
  local size = #list
  for i = 1, count do list[size + i] = items[i] end
end

local function take(keys, spec, args, now)
  if type(args) == 'number' then args = expand_cost(spec, args) end
  local rules, block_ms, peek, member = spec.rules, spec.blockMs, args.peek, args.member
  local control_key, subject_lock_key, members_key, member_lock_key = unpack(keys, #rules + 1)

  local control, ban = strings.get(control_key), nil
  if control or args.periods then
    rules, ban = require('limiter.rules').resolve(spec, control, args.periods, now)
    if not rules then return {} end
  end

  -- A ban or a lockout refuses the call, whatever the rules say.
  local outcome, blocked_ms = measure(keys, rules, args.costs, now), 0
  local subject_lock, member_lock
  if block_ms then
    local load_lock = require('limiter.lock').load
    subject_lock = load_lock(subject_lock_key, spec, peek or ban, now)
    member_lock = member and load_lock(member_lock_key, spec, peek or ban, now)
  end
  if ban then
    outcome, blocked_ms = BANNED, ban.expiresAt and ban.expiresAt - now or NEVER
  elseif block_ms then
    blocked_ms = math.max(0, (subject_lock or NO_LOCK).ends_at - now, (member_lock or NO_LOCK).ends_at - now)
    if blocked_ms > 0 then outcome = LOCKED end
  end

  -- A call that is over the limit may reserve a later slot. If it does not, it may start a lockout.
  local replaced_ids, paddings
  if outcome == LIMITED and args.maxDelayMs then
    replaced_ids, paddings = require('limiter.reserve').prepare(states, rules, args.costs, waits, args.maxDelayMs, now)
    if replaced_ids then outcome = ALLOWED end
  end
  if outcome == LIMITED and block_ms and not peek then
    local start_lock = require('limiter.lock').start
    local shared, own = shortfalls(rules, args, false), shortfalls(rules, args, true)
    -- A member that runs out of its own allowance does not lock the others out.
    if shared then
      subject_lock = start_lock(subject_lock_key, spec, shared, now)
      blocked_ms = subject_lock.ends_at - now
    elseif own then
      member_lock = start_lock(member_lock_key, spec, own, now)
      blocked_ms = member_lock.ends_at - now
    end
  end

  local values, member_ms = charge_rules(rules, args, outcome == ALLOWED, now)
  if member and not peek and not ban then
    local lock_ms = member_lock and member_lock.ends_at + require('limiter.lock').memory_ms(spec) - now or 0
    local listed_ms = math.max(member_ms, lock_ms)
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
  if block_ms then
    subject_lock, member_lock = subject_lock or NO_LOCK, member_lock or NO_LOCK
    append(values, { subject_lock.ends_at, subject_lock.count, member_lock.ends_at, member_lock.count }, 4)
  end
  if spec.warns then values[#values + 1] = outcome == ALLOWED and not peek and crossings(rules, args, now) or '' end
  return values
end

return { take = take }
