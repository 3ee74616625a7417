-- A rule is { name, algorithm, limit, windowMs, burst?, capacity, aligned?, perMember? }.
--
-- An algorithm is a table of functions over a `state`, which has at least
-- `key`, `used` (whole units spent) and `mark` (names this run of the state, so that a refund finds its own charge):
--
--   load(state, key, packed, rule, now)       fills in the state as of now, from the key's text; writes nothing
--   wait_ms(state, rule, excess, now)         time until `excess` units have come back
--   reset_ms(state, rule, now)                time until all have
--   charge(state, rule, cost, now)            spends, writes, and returns reset_ms
--   keep(state, ms)                           makes sure that the key lives for `ms` more
--   refund(state, rule, amount, receipt, now) gives back what is still owed for that charge
--
-- The calls of a batch reuse one state table, so load sets every field.
-- It sets `rebased` if the clock has stepped far back, and the state must be written again (a charge of 0).
-- After a small step back, time stands still until the clock catches up. Only a step of more than a window is
-- written off, since waiting that out could lock the subject out for any length of time.

--#include limiter/strings
--#include limiter/keep

-- Starts from the microsecond, so marks do not repeat for an hour. They fit 32 bits.
local last_mark = time[1] % 4000 * 1000000 + time[2]

local function new_mark()
  last_mark = last_mark + 1
  return last_mark
end

-- Made with room for every algorithm's fields, since a table that grows is rebuilt several times on the way.
local function new_state()
  return { key = '', packed = false, expiry = 0, rebased = false, used = 0, mark = 0, at = 0, credit = 0, start = 0 }
end

local algorithms = {}

-- A script defines its functions anew on every run, so only the algorithms in use are. The rule keeps it as `code`.
local function algorithm_of(rule)
  local name = rule.algorithm
  local code = algorithms[name]
  if not code and name == 'token-bucket' then
    --#include limiter/token-bucket
    code = bucket
  elseif not code and name == 'fixed-window' then
    --#include limiter/fixed-window
    code = window
  elseif not code and name == 'sliding-log' then
    --#include limiter/sliding-log
    code = log
  end
  algorithms[name], rule.code = code, code
  return code
end

-- Ends a take that spends nothing, and returns reset_ms. Under longer limits the state must outlive its old TTL.
local function leave_unspent(algorithm, state, rule, now)
  if state.rebased then return algorithm.charge(state, rule, 0, now) end
  local reset_ms = algorithm.reset_ms(state, rule, now)
  if reset_ms > 0 then algorithm.keep(state, reset_ms) end
  return reset_ms
end
