-- The end of a script of packed.lua that has left some calls.

--#include lib/batch
--#include lib/packed

-- Decides them as run_batch would, and adds their answers to the reply.
local function run_left(handle)
  local encode, answers, json_runs, first_key = cjson.encode, {}, cjson.decode(ARGV[1]), 1
  for run = 1, #json_runs / 4 do
    local call_count, key_count, args, spec = read_run(json_runs, run)
    for _ = 1, call_count do
      if first_key == left[#answers + 1] then
        local ok, values = pcall(handle, { unpack(KEYS, first_key, first_key + key_count - 1) }, spec, args, now)
        -- JSON has no infinity, and that too must fail only its own call.
        if ok then ok, values = pcall(encode, values) end
        answers[#answers + 1] = ok and values or encode(call_error(values))
      end
      first_key = first_key + key_count
    end
  end
  answers[#answers + 1] = publish_error and encode(publish_error)
  reply[size + 1] = '[' .. table.concat(answers, ',') .. ']'
end
