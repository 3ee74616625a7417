-- The lockouts of a subject, or of one member. `spec` has blockMs, and maxBlockMs if lockouts double.
--
-- ends_at     when the last lockout ends, or ended
-- count       how many there have been in a row. They are forgotten maxBlockMs after the last one ends
-- shortfalls  by rule: the units that the take which started it lacked, less what has been refunded since

local strings = require('limiter.strings')

-- expiry, ends_at
local LOCK, LOCK_SIZE = '<I4i6', 10
-- What may follow: the count, and how many shortfalls come after it.
local COUNTS, COUNTS_SIZE = '<I4B', 5
local SHORTFALL = '<I6'

local function length_ms(spec, count)
  return math.min(spec.blockMs * 2 ^ (count - 1), spec.maxBlockMs or spec.blockMs)
end

-- How long a lockout is remembered after it ends.
local function memory_ms(spec)
  return spec.maxBlockMs or 0
end

-- Returns nothing if there is no lockout to remember.
local function read(key, spec, now)
  local packed = strings.get(key)
  if not packed then return end
  local _, ends_at = struct.unpack(LOCK, packed)
  if now >= ends_at + memory_ms(spec) then return end
  local lock = { ends_at = ends_at, count = 1, shortfalls = {} }
  if #packed < LOCK_SIZE + COUNTS_SIZE then return lock end
  local count, rule_count, offset = struct.unpack(COUNTS, packed, LOCK_SIZE + 1)
  lock.count = count
  for i = 1, rule_count do lock.shortfalls[i], offset = struct.unpack(SHORTFALL, packed, offset) end
  return lock
end

local function write(key, spec, lock, now)
  if lock.count == 0 then return strings.delete(key) end
  local expiry = strings.extend_expiry(key, 0, lock.ends_at + memory_ms(spec) - now)
  local value = struct.pack(LOCK, expiry, lock.ends_at) .. struct.pack(COUNTS, lock.count, #lock.shortfalls)
  for _, units in ipairs(lock.shortfalls) do value = value .. struct.pack(SHORTFALL, units) end
  strings.set(key, value)
end

-- As `read`. A lockout that is far too long starts again: the clock has stepped back, or its length was lowered.
local function load(key, spec, read_only, now)
  local lock = read(key, spec, now)
  if lock and lock.ends_at - now > 2 * length_ms(spec, lock.count) then
    lock.ends_at = now + length_ms(spec, lock.count)
    if not read_only then write(key, spec, lock, now) end
  end
  return lock
end

-- Starts the next lockout, and returns it.
local function start(key, spec, shortfalls, now)
  local last = read(key, spec, now)
  local count = last and last.count + 1 or 1
  local lock = { ends_at = now + length_ms(spec, count), count = count, shortfalls = shortfalls }
  write(key, spec, lock, now)
  return lock
end

-- Takes back a lockout that would not have started without the refunded units. `refunds` is by rule, for a charge
-- made at `charged_at`. Returns whether it did.
local function refund(key, spec, refunds, charged_at, now)
  local lock = read(key, spec, now)
  if not lock or #lock.shortfalls ~= #refunds then return false end
  -- A late charge can reach Redis during a lockout, and then had no part in starting it.
  if charged_at > lock.ends_at - length_ms(spec, lock.count) then return false end
  for i, units in ipairs(refunds) do lock.shortfalls[i] = math.max(0, lock.shortfalls[i] - units) end
  local is_lifted = math.max(unpack(lock.shortfalls)) == 0
  if is_lifted then lock = { ends_at = math.min(lock.ends_at, now), count = lock.count - 1, shortfalls = {} } end
  write(key, spec, lock, now)
  return is_lifted
end

return { load = load, start = start, refund = refund, memory_ms = memory_ms }
