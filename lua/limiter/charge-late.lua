-- Charges what a replica admitted while Redis was down, past the limit if need be. A charge is dropped if it would have
-- stopped counting by now. Otherwise it is dated back to when its calls were admitted, as far as the state allows.
--
-- Keys   as for take
-- Spec   as for take
-- Args   member?; periods?; charges, oldest first:
--          index     of its rule, from 0
--          amount
--          endsAt    when it stops counting
--          windowMs  the rule's, as the replica knew it
--          reserved  it includes reservations
-- Reply  for each charge: the amount charged, and then used, reset (ms), windowMs and charge id, as a refund needs
--        them. All 0 if it was dropped.
--        Then the crossings of threshold.lua.
--        Nothing, if `periods` does not include the present

local batch = require('lib.batch')
local algorithms = require('limiter.algorithms')
local charge_ids = require('limiter.charge-id')
local members = require('limiter.members')
local resolve_rules = require('limiter.rules').resolve
local string_buffer = require('limiter.string-buffer')
local strings = require('limiter.strings')
local threshold = require('limiter.threshold')

-- A quota keeps the true count. A bucket forgives what is above twice its capacity, and a log entry holds three bytes.
local function most_used(rule, charge)
  if rule.calendar then return math.huge end
  if rule.algorithm == 'fixed-window' or charge.reserved then return strings.MAX_USED end
  return 2 * rule.capacity
end

-- The charges that still count against a rule, cut to what it can hold. Each has its `place` among `charges`, and `at`:
-- when its window began, or in a log when its last call was admitted.
local function due_charges(charges, index, state, rule, now)
  local has_window = rule.algorithm ~= 'token-bucket' and not rule.calendar
  local due, used = {}, state.used
  for place, charge in ipairs(charges) do
    local at = math.min(charge.endsAt - charge.windowMs, now)
    -- The window may have been shortened since.
    local ends_at = has_window and math.min(charge.endsAt, at + rule.windowMs) or charge.endsAt
    local amount = math.min(charge.amount, most_used(rule, charge) - used)
    if charge.index == index and now < ends_at and amount > 0 then
      table.insert(due, { place = place, at = at, amount = amount, reserved = charge.reserved })
      used = used + amount
    end
  end
  return due
end

-- Charges a bucket, window or quota. Like a log's `insert`, it sets each charge's `used`, `reset_ms` and `charge_id`.
local function add(state, rule, charges, now)
  local starts_at_first_call = rule.algorithm == 'fixed-window' and not rule.calendar and not rule.aligned
  for _, charge in ipairs(charges) do
    -- A window that has usage keeps its start. If it ended sooner, that usage could be spent a second time.
    if starts_at_first_call and state.used == 0 then state.start = charge.at end
    if charge.reserved then state.charge_id = charge_ids.new(charge_ids.RESERVED) end
    charge.reset_ms = state.algorithm.charge(state, rule, charge.amount, now)
    charge.used, charge.charge_id = state.used, state.charge_id
  end
end

local function charge_late(keys, spec, args, now)
  local control_key, _, members_key = unpack(keys, #spec.rules + 1)
  local rules = resolve_rules(spec, strings.get(control_key), args.periods, now)
  if not rules then return {} end

  local states = {}
  for i, rule in ipairs(rules) do states[i] = algorithms.load(keys[i], rule, now, algorithms.KEEP_DEBT) end

  local values, crossings = {}, {}
  for i = 1, 5 * #args.charges do values[i] = 0 end
  for i, rule in ipairs(rules) do
    local state = states[i]
    local due = due_charges(args.charges, i - 1, state, rule, now)
    if #due > 0 then
      local charge_all = state.algorithm.insert or add
      charge_all(state, rule, due, now)
      if rule.perMember then members.add(members_key, args.member, state.algorithm.reset_ms(state, rule, now)) end
      threshold.check(crossings, state, rule, now)
    end
    for _, charge in ipairs(due) do
      local last = 5 * charge.place
      values[last - 4], values[last - 3], values[last - 2] = charge.amount, charge.used, charge.reset_ms
      values[last - 1], values[last] = rule.windowMs, charge.charge_id
    end
  end
  table.insert(values, threshold.encode(crossings))
  return values
end

local reply = batch.run(charge_late)
string_buffer:save()
return reply
