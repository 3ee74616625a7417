-- Corrects the cost of an earlier take. A refund reaches only the charge it belongs to. An overrun is charged now,
-- past the limit if need be, up to a debt of one capacity. A refund may take back a lockout: see lock.lua.
--
-- Keys   as for take, then gaps
-- Spec   as for take
-- Args   member?, periods?, and corrections, one for each rule:
--          change                                 the actual cost less the estimate
--          at, used, resetMs, windowMs, chargeId  as the take answered
--          refundMs?                              of a bucket's refund: the refill time that it stands for
--          replacedId?                            of a reservation that is given back whole: the id to go back to
-- Reply  1 if it lifted the subject's lockout, or else 0; the same of the member's; the crossings of threshold.lua.
--        Nothing, if `periods` does not include the present

local batch = require('lib.batch')
local algorithms = require('limiter.algorithms')
local charge_ids = require('limiter.charge-id')
local notes = require('limiter.notes')
local resolve_rules = require('limiter.rules').resolve
local string_buffer = require('limiter.string-buffer')
local strings = require('limiter.strings')
local threshold = require('limiter.threshold')

-- Reservations may have filled the room for debt, so a reserved bucket takes up to a capacity from each overrun.
local function room_for_debt(state, rule)
  local room = 2 * rule.capacity - state.used
  if state.charge_id < charge_ids.FIRST_RESERVED then return room end
  return math.max(room, math.min(rule.capacity, strings.MAX_USED - state.used))
end

local function settle(keys, spec, args, now)
  local control_key, subject_lock_key, members_key, member_lock_key = unpack(keys, #spec.rules + 1)
  local rules = resolve_rules(spec, strings.get(control_key), args.periods, now)
  if not rules then return {} end

  local states = {}
  for i, rule in ipairs(rules) do states[i] = algorithms.load(keys[i], rule, now, algorithms.KEEP_DEBT) end

  local crossings, refunds = {}, {}
  for i, rule in ipairs(rules) do
    local state, correction = states[i], args.corrections[i]
    local used_before = state.used
    local overrun = math.min(correction.change, room_for_debt(state, rule))
    -- The subject may have moved to another plan since the take, so the stored note stays.
    local own_note = rule.note
    local note = notes.read(state, rule) or own_note
    rule.note = note ~= '' and note or nil
    if correction.refundMs and state.charge_id >= charge_ids.FIRST_RESERVED then
      require('limiter.gaps').refund(state, rule, correction, keys[#keys], now)
    elseif correction.change < 0 then
      state.algorithm.refund(state, rule, -correction.change, correction, now)
    elseif overrun > 0 then
      local reset_ms = state.algorithm.charge(state, rule, overrun, now)
      if rule.perMember then require('limiter.members').add(members_key, args.member, reset_ms) end
      threshold.check(crossings, state, rule, now)
    end
    rule.note = own_note
    refunds[i] = math.max(0, used_before - state.used)
  end

  local subject_lifted, member_lifted = false, false
  if spec.blockMs and math.max(unpack(refunds)) > 0 then
    local refund_lock, charged_at = require('limiter.lock').refund, args.corrections[1].at
    subject_lifted = refund_lock(subject_lock_key, spec, refunds, charged_at, now)
    member_lifted = args.member and refund_lock(member_lock_key, spec, refunds, charged_at, now)
  end
  return { subject_lifted and 1 or 0, member_lifted and 1 or 0, threshold.encode(crossings) }
end

local reply = batch.run(settle)
string_buffer:save()
return reply
