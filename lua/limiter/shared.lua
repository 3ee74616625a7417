-- What the three algorithms have in common. Each is a table of functions over a `state`, which has at least
-- `key`, `used` (whole units spent) and `mark` (names this run of the state, so that a refund finds its own charge):
--
--   load(key, rule, now)                      the state as of now; writes nothing
--   wait_ms(state, rule, excess, now)         time until `excess` units have come back
--   reset_ms(state, rule, now)                time until all have
--   charge(state, rule, cost, now)            spends, writes, and returns reset_ms
--   refund(state, rule, amount, receipt, now) gives back what is still owed for that charge
--
-- load sets `rebased` if the clock has stepped far back, and the state must be written again (a charge of 0).
-- It sets `retimed` if the key's TTL may have been worked out under other limits.

--#include lib/ttl

-- Every string key of the batch, read in one command. Writes go through, so a later call sees an earlier one's.
local stored = {}
for i, value in ipairs(redis.call('MGET', unpack(KEYS))) do
  if value then stored[KEYS[i]] = value end
end

local function store(key, value, ms)
  redis.call('SET', key, value, 'PX', ttl_ms(ms))
  stored[key] = value
end

local function keep_at_least(key, ms)
  if redis.call('PTTL', key) < ms then redis.call('PEXPIRE', key, ttl_ms(ms)) end
end

-- Starts from the microsecond, so marks do not repeat for an hour. They fit 32 bits.
local last_mark = time[1] % 4000 * 1000000 + time[2]

local function new_mark()
  last_mark = last_mark + 1
  return last_mark
end

-- After a small step back, time stands still until the clock catches up. Only a step of more than a window is
-- written off, since waiting that out could lock the subject out for any length of time.
local function stepped_far_back(stamp, rule, now)
  return stamp > now + rule.windowMs
end
