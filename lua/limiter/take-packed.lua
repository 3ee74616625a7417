-- Hands a call of take-bucket.lua or take-window.lua to take-one.lua, when it is not a plain charge or refusal.

local packed = require('lib.packed')
local take_one = require('limiter.take-one')

-- Those of the last run that was read, which its calls share.
local run_offset, key_count, spec, args

local function read_run(algorithm, format, offset)
  local _, keys_each, cost, limit, window_ms, burst, aligned, block_ms, note, name, json, plans =
    struct.unpack(format, ARGV[1], offset)
  local rule = {
    name = name == '' and 'default' or name,
    algorithm = algorithm,
    limit = limit,
    windowMs = window_ms,
    burst = burst >= 0 and burst or nil,
    capacity = limit > 0 and burst >= 0 and burst or limit,
    aligned = aligned == 1,
    note = note ~= '' and note or nil,
  }
  run_offset, key_count = offset, keys_each
  spec = { rules = { rule }, blockMs = block_ms > 0 and block_ms or nil, plans = plans ~= '' and plans or nil }
  args = json == '' and cost or cjson.decode(json)
end

-- The answer to the call whose keys start at KEYS[first_key], in the run that is packed as `format` at `offset`.
local function answer(algorithm, format, offset, first_key)
  if offset ~= run_offset then read_run(algorithm, format, offset) end
  return packed.answer(take_one.take, { unpack(KEYS, first_key, first_key + key_count - 1) }, spec, args)
end

return { answer = answer }
