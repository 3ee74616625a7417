-- The string keys of a batch: all read with one command, and each written once, when the batch ends.
-- A traffic value starts with the second at which its key expires, so most writes need not touch the TTL.

--#include lib/ttl

local pack, unpack_struct = struct.pack, struct.unpack

-- KEYS[i] holds `written[KEYS[i]] or found[i]`, which is false if it is missing.
local found, written = redis_call('MGET', unpack(KEYS)), {}
local new_expiry = {}

-- The expiry to write with a value that matters for `ms` more. `expiry` is the one its key has, or 0.
-- It only ever moves later, and to a whole second, which the writes to a busy key then share.
local function lasting(key, expiry, ms)
  local needed = redis_now + (ms > MIN_TTL_MS and ms or MIN_TTL_MS)
  if needed <= expiry * 1000 then return expiry end
  expiry = (needed + -needed % 1000) / 1000
  new_expiry[key] = expiry
  return expiry
end

-- Keeps a value as it is for `ms` more: a change of limits may have it matter for longer than its key would live.
local function keep_string(state, ms)
  local expiry = lasting(state.key, state.expiry, ms)
  if expiry ~= state.expiry then written[state.key] = pack('<I4', expiry) .. state.packed:sub(5) end
end

-- Ends a batch, and passes its reply on.
local function write_strings(reply)
  local last_expiry, expiry_text
  for key, value in pairs(written) do
    local expiry = new_expiry[key]
    if expiry then
      -- Redis is slow to turn a number into text.
      if expiry ~= last_expiry then last_expiry, expiry_text = expiry, string.format('%d000', expiry) end
      redis_call('SET', key, value, 'PXAT', expiry_text)
    else
      redis_call('SETRANGE', key, '0', value)
    end
  end
  return reply
end
