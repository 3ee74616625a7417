-- `warnAt`: finds the one charge in a window that is to be reported for reaching that part of the limit.
--
-- A rule with `warnAt` has a second key, which notes the last warning. It is declared after the call's other keys.
-- With that note, a refund and a later take do not warn again. A higher limit or `warnAt` makes a new threshold.

local strings = require('limiter.strings')

-- expiry, when it warned, the usage that it warned at
local WARNED = '<I4i6d'

-- Call it after a charge. If the charge is to be reported, it is added to `crossings`.
local function check(crossings, state, rule, now)
  -- A product would be inexact: 0.07 * 100 is more than 7.
  if not rule.warnAt or state.used / rule.limit < rule.warnAt then return end
  local key, threshold = state.key .. '#warned', rule.warnAt * rule.limit
  local packed = strings.get(key)
  if packed then
    local _, warned_at, last_threshold = struct.unpack(WARNED, packed)
    -- A sliding log has no start.
    local window_start = state.start or now - rule.windowMs + 1
    if warned_at >= window_start and threshold <= last_threshold then return end
  end
  local expiry = strings.extend_expiry(key, 0, state.algorithm.reset_ms(state, rule, now))
  strings.set(key, struct.pack(WARNED, expiry, now, threshold))
  table.insert(crossings, { rule = rule.name, used = state.used, limit = rule.limit })
end

-- For a reply: JSON, or '' if there are none.
local function encode(crossings)
  return crossings[1] and cjson.encode(crossings) or ''
end

return { check = check, encode = encode }
