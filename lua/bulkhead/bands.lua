-- One bulkhead's stored state: a single sorted set, which expires, moves and is lost as a whole. Its scores are
-- divided into bands, one for each kind of member. A member's score is the start of its band plus a value.
--
--   member     band     value
--   longest    (none)   minus the longest leaseMs in use, since replicas may declare different ones
--   <id>       HOLDERS  when its lease runs out
--           or QUEUE    its number in order of arrival, or 0 for a call that is already running
--           or REVOKED  when its tombstone lapses
--   note:<id>  WAITERS  for each id in the queue: when its lease runs out
--           or GRANTS   for a holder that has waited or been renewed: when it was granted
--
-- A fair bulkhead has more bands: see fair-index.lua. A permit id is '<replica id>-<serial>'.

-- Wider than any time in milliseconds.
local WIDTH = 1e14

-- Redis is slow to format a number, and a batch uses the same few throughout.
local formatted = {}
local function text(number)
  local digits = formatted[number]
  if not digits then
    digits = string.format('%d', number)
    formatted[number] = digits
  end
  return digits
end

return {
  WIDTH = WIDTH,
  HOLDERS = 0,
  QUEUE = WIDTH,
  WAITERS = 2 * WIDTH,
  GRANTS = 3 * WIDTH,
  REVOKED = 4 * WIDTH,
  -- A tombstone marks a revoked permit. It lasts long enough for a holder that is paused or cut off to find it.
  TOMBSTONE_MS = 24 * 3600 * 1000,
  -- Redis is slow to build a large set from nothing. When this many are released at once, the empty key is kept for
  -- the next burst, and expires if none comes.
  BURST_SIZE = 32,
  text = text,
}
