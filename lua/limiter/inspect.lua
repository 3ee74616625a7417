-- Reads what operators are shown of a subject, beyond what a peek answers. It writes nothing.
--
-- Keys   one for each rule, control, members
-- Spec   rules, plans?
-- Args   periods?
-- Reply  1 if any member has keys, or else 0;
--        then for each rule: used; its note, or 0 if it has no key; and of a calendar quota, or else 0, when its period
--        ends and the total of the one before.
--        Nothing, if `periods` does not include the present

local batch = require('lib.batch')
local algorithms = require('limiter.algorithms')
local notes = require('limiter.notes')
local resolve_rules = require('limiter.rules').resolve
local strings = require('limiter.strings')

local function inspect(keys, spec, args, now)
  local control_key, members_key = unpack(keys, #spec.rules + 1)
  local rules = resolve_rules(spec, strings.get(control_key), args.periods, now)
  if not rules then return {} end

  local values = { redis.call('EXISTS', members_key) }
  for i, rule in ipairs(rules) do
    local state = algorithms.load(keys[i], rule, now, algorithms.KEEP_DEBT)
    table.insert(values, state.used)
    table.insert(values, notes.read(state, rule) or 0)
    table.insert(values, state.finish or 0)
    table.insert(values, state.previous or 0)
  end
  return values
end

return batch.run(inspect)
