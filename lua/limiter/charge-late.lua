-- Charges what a replica admitted while Redis was down, past the limit if need be. A charge that would have stopped
-- counting by now is dropped, so none reaches a later window.
--
-- Keys   as for take
-- Spec   as for take
-- Args   member?; periods?; charges, oldest first: index (of the rule, from 0), amount,
--        endsAt (when it stops counting), reserved (it includes reservations)
-- Reply  for each charge: used, reset (ms) and charge id, all 0 if it was dropped.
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

-- Moves the state to when the calls were admitted, as far as it can be, and returns the time to charge at.
local function backdate(state, rule, charge, now)
  local admitted_at = math.min(charge.endsAt - rule.windowMs, now)
  if rule.algorithm == 'sliding-log' then
    state.newest = state.used > 0 and math.max(state.newest, admitted_at) or admitted_at
    return state.newest
  end
  if rule.algorithm == 'fixed-window' and not rule.calendar and not rule.aligned and state.used == 0 then
    state.start = admitted_at
  end
  return now
end

local function charge_late(keys, spec, args, now)
  local control_key, _, members_key = unpack(keys, #spec.rules + 1)
  local rules = resolve_rules(spec, strings.get(control_key), args.periods, now)
  if not rules then return {} end
  -- A key that cannot be read must fail the call before anything is written.
  for i, rule in ipairs(rules) do algorithms.load(keys[i], rule, now) end

  local values, crossings = {}, {}
  for i, charge in ipairs(args.charges) do
    local rule = rules[charge.index + 1]
    local state = algorithms.load(keys[charge.index + 1], rule, now, algorithms.KEEP_DEBT)
    local amount = math.min(charge.amount, most_used(rule, charge) - state.used)
    local used, reset_ms, charge_id = 0, 0, 0
    if now < charge.endsAt and amount > 0 then
      if charge.reserved then state.charge_id = charge_ids.new(charge_ids.RESERVED) end
      state.algorithm.charge(state, rule, amount, backdate(state, rule, charge, now))
      used, reset_ms, charge_id = state.used, state.algorithm.reset_ms(state, rule, now), state.charge_id
      if rule.perMember then members.add(members_key, args.member, reset_ms) end
      threshold.check(crossings, state, rule, now)
    end
    values[3 * i - 2], values[3 * i - 1], values[3 * i] = used, reset_ms, charge_id
  end
  values[#values + 1] = threshold.encode(crossings)
  return values
end

local reply = batch.run(charge_late)
string_buffer:save()
return reply
