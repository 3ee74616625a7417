-- A policy's traffic over time. A report only adds to the policy's counters. The first report of each step of five
-- seconds also ends the step before it, by subtracting the counters as they stood when that step began.
--
-- counters  the running totals
-- recent    a list, newest first. The first entry is the step in progress, and holds the totals at its start.
--           Each other entry holds the counts of one step that had calls
-- day       a list, newest first: the counts of each minute that had calls, without the step in progress
--
-- An entry is its start in seconds, then a letter and a number for each counter that is not 0: '1800000000 a120 r3'.

local RECENT_STEPS, DAY_STEPS = 181, 1441
local MINUTE_SECONDS = 60
local TTL_MS = 24 * 3600 * 1000 + 60000
-- server/admin/traffic.ts has the same letters.
local LETTERS = {
  allowed = 'a', failures = 'f', granted = 'g', leasesLost = 'l', refused = 'r', successes = 's', shadowRefused = 'w',
}

local function decode(entry)
  local counts = {}
  for letter, count in entry:gmatch(' (%a)(%d+)') do counts[letter] = tonumber(count) end
  return tonumber(entry:match('^%d+')), counts
end

local function encode(start, counts)
  local parts = { string.format('%d', start) }
  for letter, count in pairs(counts) do parts[#parts + 1] = string.format('%s%d', letter, count) end
  return table.concat(parts, ' ')
end

local function add(counts, more)
  for letter, count in pairs(more) do counts[letter] = (counts[letter] or 0) + count end
  return counts
end

local function read_totals(counters_key)
  local totals, fields = {}, redis.call('HGETALL', counters_key)
  for i = 1, #fields, 2 do
    local letter = LETTERS[fields[i]]
    if letter then totals[letter] = tonumber(fields[i + 1]) end
  end
  return totals
end

-- The start and the counts of the step in progress. A total that has fallen was lost, and began again from 0.
local function counted_since(entry, totals)
  local start, earlier = decode(entry)
  local counts = {}
  for letter, total in pairs(totals) do
    local base = earlier[letter] or 0
    if total ~= base then counts[letter] = total > base and total - base or total end
  end
  return start, counts
end

-- Adds an entry, in place of the newest if `replaces` is true, and keeps at most `most`.
local function push(key, entry, replaces, most)
  if replaces then redis.call('LTRIM', key, 1, -1) end
  if redis.call('LPUSH', key, entry) > most then redis.call('LTRIM', key, 0, most - 1) end
  redis.call('PEXPIRE', key, TTL_MS)
end

local function add_to_day(day_key, start, counts)
  local minute = start - start % MINUTE_SECONDS
  local newest_minute, newest_counts = decode(redis.call('LINDEX', day_key, 0) or '0')
  local is_same = newest_minute == minute
  push(day_key, encode(minute, is_same and add(newest_counts, counts) or counts), is_same, DAY_STEPS)
end

-- Ends the step in progress, whose entry is `current`, if there is one, and begins the step at `start`.
local function begin_step(counters_key, recent_key, day_key, current, start)
  local totals = read_totals(counters_key)
  local ended_start, counts = counted_since(current or '0', current and totals or {})
  local had_calls = next(counts) ~= nil
  if had_calls then
    push(recent_key, encode(ended_start, counts), true, RECENT_STEPS)
    add_to_day(day_key, ended_start, counts)
  end
  push(recent_key, encode(start, totals), current and not had_calls, RECENT_STEPS)
end

-- The counts of the step in progress as an entry, or nil if there is no such step.
local function current_step(counters_key, recent_key)
  local current = redis.call('LINDEX', recent_key, 0)
  return current and encode(counted_since(current, read_totals(counters_key))) or nil
end

-- A counter has been raised by `amount` with no calls behind it, so the step in progress must not count that.
local function leave_out(recent_key, counter, amount)
  local current = LETTERS[counter] and redis.call('LINDEX', recent_key, 0)
  if not current then return end
  local start, totals = decode(current)
  push(recent_key, encode(start, add(totals, { [LETTERS[counter]] = amount })), true, RECENT_STEPS)
end

return { begin_step = begin_step, current_step = current_step, leave_out = leave_out }
