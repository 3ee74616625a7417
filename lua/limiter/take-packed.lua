-- Hands a call of take-plain.lua to take-one.lua, when it is not a plain charge or refusal.
--
-- A run ends with four texts, any of which may be empty:
--   plans      as in plans.lua
--   names      the rules', in JSON. Empty for one rule named 'default'
--   periods    as in rules.lua, in JSON
--   arguments  as in take-one.lua, in JSON. Empty if there are only costs

local packed = require('lib.packed')
local take_one = require('limiter.take-one')

-- Those of the last run that was read, which its calls share.
local run_offset, key_count, spec, args
-- What that spec and those periods were made from. Runs in a row often have the same.
local spec_bytes, periods_json, periods

-- A rule's kind is 'b' for a bucket, 'w' for a window, 'a' for an aligned one, and 'q' for a calendar quota.
local function read_rules(rule_format, bytes, names, note)
  local rules, position = {}, 1
  for i, name in ipairs(names) do
    local kind, limit, window_ms, burst
    kind, limit, window_ms, burst, position = struct.unpack(rule_format, bytes, position)
    rules[i] = {
      name = name,
      algorithm = kind == 'b' and 'token-bucket' or 'fixed-window',
      limit = limit,
      windowMs = window_ms,
      burst = burst >= 0 and burst or nil,
      capacity = limit > 0 and burst >= 0 and burst or limit,
      aligned = kind == 'a',
      calendar = kind == 'q',
      note = note ~= '' and note or nil,
    }
  end
  return rules
end

local function read_run(run_format, cost_format, rule_format, offset)
  local _, keys_each, cost, costs, rules, note, _, texts_offset = struct.unpack(run_format, ARGV[1], offset)
  local plans, names, run_periods, json = struct.unpack('ssss', ARGV[1], texts_offset)
  run_offset, key_count = offset, keys_each

  local bytes = names .. '\0' .. plans .. '\0' .. note .. '\0' .. rules
  if bytes ~= spec_bytes then
    rules = read_rules(rule_format, rules, names == '' and { 'default' } or cjson.decode(names), note)
    spec_bytes, spec = bytes, { rules = rules, plans = plans ~= '' and plans or nil }
  end
  if run_periods ~= periods_json then
    periods_json, periods = run_periods, run_periods ~= '' and cjson.decode(run_periods) or nil
  end

  if json ~= '' then
    args = cjson.decode(json)
  else
    args = { costs = {} }
    local position = 1
    for i = 1, #spec.rules do
      if costs ~= '' then cost, position = struct.unpack(cost_format, costs, position) end
      args.costs[i] = cost
    end
  end
  args.periods = periods
end

-- The answer to the call whose keys start at KEYS[first_key], in the run at `offset`.
local function answer(run_format, cost_format, rule_format, offset, first_key)
  if offset ~= run_offset then read_run(run_format, cost_format, rule_format, offset) end
  return packed.answer(take_one.take, { unpack(KEYS, first_key, first_key + key_count - 1) }, spec, args)
end

return { answer = answer }
